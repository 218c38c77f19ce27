// expect: panic
use std::collections::HashMap;

fn load_prices() -> HashMap<&'static str, u32> {
    HashMap::from([("apple", 40), ("pear", 55), ("plum", 25)])
}

fn line_total(price: Option<u32>, quantity: u32) -> u32 {
    price.unwrap() * quantity // CRASH
}

fn basket_total(prices: &HashMap<&str, u32>, basket: &str) -> u32 {
    let mut total = 0;
    for item in basket.split(',') {
        let price = prices.get(item).copied(); // PRODUCER
        total += line_total(price, 2);
    }
    total
}

fn main() {
    println!("{}", basket_total(&load_prices(), "apple, pear"));
}
