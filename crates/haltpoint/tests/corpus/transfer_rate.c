// expect: divide-by-zero
#include <stdio.h>

struct transfer {
    long bytes;
    long started_ms;
    long ended_ms;
};

struct transfer transfers[] = {{90000, 0, 3000}, {4096, 3000, 3400}};

__attribute__((noinline)) long per_second(long amount, long seconds) {
    return amount / seconds; // CRASH
}

__attribute__((noinline)) void print_rate(const char *unit, long amount, long seconds) {
    printf("%ld %s/s\n", per_second(amount, seconds), unit);
}

__attribute__((noinline)) void summarize(const struct transfer *transfer) {
    long seconds = (transfer->ended_ms - transfer->started_ms) / 1000; // PRODUCER
    print_rate("B", transfer->bytes, seconds);
    print_rate("KiB", transfer->bytes / 1024, seconds);
}

int main(void) {
    for (int i = 0; i < 2; i++) {
        summarize(&transfers[i]);
    }
    return 0;
}
