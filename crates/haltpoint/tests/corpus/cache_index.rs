// expect: deadlock
use std::sync::{Barrier, Mutex};
use std::thread;

struct Cache {
    entries: Mutex<Vec<String>>,
    index: Mutex<Vec<usize>>,
    started: Barrier,
}

fn insert(cache: &Cache, value: &str) {
    let mut entries = cache.entries.lock().unwrap();
    cache.started.wait();
    let mut index = cache.index.lock().unwrap(); // WAITS
    index.push(entries.len());
    entries.push(value.to_owned());
}

fn evict(cache: &Cache) {
    let mut index = cache.index.lock().unwrap();
    cache.started.wait();
    let mut entries = cache.entries.lock().unwrap(); // WAITS
    if let Some(position) = index.pop() {
        entries.remove(position);
    }
}

fn main() {
    let cache = Cache { entries: Mutex::default(), index: Mutex::default(), started: Barrier::new(2) };
    thread::scope(|scope| {
        scope.spawn(|| insert(&cache, "home page"));
        scope.spawn(|| evict(&cache));
    });
}
