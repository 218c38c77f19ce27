// expect: null-dereference
#include <iostream>
#include <memory>
#include <utility>
#include <vector>

struct Order {
    int quantity;
    int price;
};

class Book {
public:
    [[gnu::noinline]] void add(std::unique_ptr<Order> order) { orders_.push_back(std::move(order)); }

private:
    std::vector<std::unique_ptr<Order>> orders_;
};

[[gnu::noinline]] int notional(const Order *order) {
    return order->quantity * order->price; // CRASH
}

[[gnu::noinline]] void submit(Book &book, int quantity, int price) {
    auto order = std::make_unique<Order>(Order{quantity, price});
    book.add(std::move(order)); // PRODUCER
    std::cout << "accepted " << notional(order.get()) << '\n';
}

int main() {
    Book book;
    submit(book, 10, 250);
}
