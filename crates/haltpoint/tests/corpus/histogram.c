// expect: invalid-memory-access
#include <stdio.h>
#include <stdlib.h>

unsigned readings[] = {120, 135, 180, 95, 160};

__attribute__((noinline)) unsigned bucket_of(unsigned reading, unsigned lowest) {
    return (reading - lowest) / 10; // PRODUCER
}

__attribute__((noinline)) void record(long *buckets, unsigned index) {
    buckets[index]++; // CRASH
}

int main(void) {
    long *buckets = calloc(16, sizeof *buckets);
    for (int i = 0; i < 5; i++) {
        unsigned index = bucket_of(readings[i], readings[0]); // PRODUCER
        record(buckets, index);
    }
    printf("%ld in the first bucket\n", buckets[0]);
    free(buckets);
    return 0;
}
