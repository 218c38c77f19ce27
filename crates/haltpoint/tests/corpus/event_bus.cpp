// expect: use-after-free
#include <iostream>
#include <vector>

struct Listener {
    virtual ~Listener() = default;
    virtual void notify(int event) = 0;
};

struct Dialog : Listener {
    int last_event = 0;
    void notify(int event) override { last_event = event; }
};

struct Bus {
    std::vector<Listener *> listeners;

    [[gnu::noinline]] void publish(int event) {
        for (Listener *listener : listeners) {
            listener->notify(event); // CRASH
        }
    }
};

[[gnu::noinline]] void close_dialog(Dialog *dialog) {
    std::cerr << "closed after event " << dialog->last_event << '\n';
    delete dialog; // PRODUCER
}

int main() {
    Bus bus;
    auto *dialog = new Dialog;
    bus.listeners.push_back(dialog);
    bus.publish(1);
    close_dialog(dialog);
    bus.publish(2);
}
