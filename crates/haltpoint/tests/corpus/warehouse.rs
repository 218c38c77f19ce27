// expect: panic
use std::thread;

struct Shelf {
    stock: u32,
    reserved: u32,
}

fn reserve(shelf: &mut Shelf, amount: u32) {
    if amount <= shelf.stock {
        shelf.reserved += amount; // PRODUCER
    }
}

fn available(shelf: &Shelf) -> u32 {
    shelf.stock - shelf.reserved // CRASH
}

fn main() {
    let mut shelf = Shelf { stock: 10, reserved: 0 };
    for amount in [6, 7] {
        reserve(&mut shelf, amount);
    }
    let reporter = thread::spawn(move || println!("{} available", available(&shelf)));
    reporter.join().expect("the report failed");
}
