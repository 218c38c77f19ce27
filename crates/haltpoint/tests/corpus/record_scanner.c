// expect: busy-loop
#include <stdio.h>

// Each record is a tag, its whole length, and a payload. Tag 0 is padding.
volatile unsigned char packet[] = {1, 3, 42, 2, 4, 7, 7, 0, 0, 1, 3, 9};

__attribute__((noinline)) unsigned count_records(unsigned char tag, size_t size) {
    unsigned found = 0;
    size_t offset = 0;
    while (offset < size) { // SPINS
        size_t length = packet[offset + 1];
        found += packet[offset] == tag;
        offset += length;
    }
    return found;
}

static void report(unsigned char tag) {
    printf("tag %d: %u records\n", tag, count_records(tag, sizeof packet));
}

int main(void) {
    report(1);
    return 0;
}
