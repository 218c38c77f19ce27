// expect: deadlock
#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

struct Account {
    std::mutex lock;
    long balance = 100;
};

std::atomic<int> approvals{0};

void await_approval() {
    approvals++;
    while (approvals < 2) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

void transfer(Account &from, Account &to, long amount) {
    std::lock_guard<std::mutex> debit(from.lock);
    await_approval();
    std::lock_guard<std::mutex> credit(to.lock); // WAITS
    from.balance -= amount;
    to.balance += amount;
}

void heartbeat() {
    for (;;) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
}

int main() {
    Account checking, savings;
    std::thread(heartbeat).detach();
    std::thread save(transfer, std::ref(checking), std::ref(savings), 30);
    std::thread spend(transfer, std::ref(savings), std::ref(checking), 10);
    save.join();
    spend.join();
}
