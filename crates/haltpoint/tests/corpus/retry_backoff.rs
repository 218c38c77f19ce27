// expect: waiting sleep
use std::thread;
use std::time::Duration;

const BASE_DELAY_MS: u64 = 500;

fn try_upload(attempt: u32) -> Result<(), &'static str> {
    match attempt {
        0 | 1 => Err("the store is busy"),
        _ => Ok(()),
    }
}

fn back_off(attempt: u32) {
    let delay = Duration::from_secs(BASE_DELAY_MS << attempt);
    thread::sleep(delay);
}

fn main() {
    let mut attempt = 0;
    while let Err(reason) = try_upload(attempt) {
        eprintln!("retrying: {reason}");
        back_off(attempt);
        attempt += 1;
    }
}
