// expect: null-dereference
use std::ffi::{c_char, CStr};
use std::ptr;

struct Device {
    id: u32,
    label: *const c_char,
}

fn probe(id: u32, label: Option<&'static CStr>) -> Device {
    let label = label.map_or(ptr::null(), CStr::as_ptr); // PRODUCER
    Device { id, label }
}

fn describe(device: &Device) -> String {
    let label = unsafe { CStr::from_ptr(device.label) }; // CRASH
    format!("{}: {}", device.id, label.to_string_lossy())
}

fn main() {
    let devices = [probe(1, Some(c"keyboard")), probe(2, None)];
    for device in &devices {
        println!("{}", describe(device));
    }
}
