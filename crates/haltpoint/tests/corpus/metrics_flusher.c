// expect: null-dereference
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct metrics {
    long requests;
    long flushes;
};

struct metrics *metrics;

__attribute__((noinline)) void metrics_open(void) {
    metrics = calloc(1, sizeof *metrics);
}

__attribute__((noinline)) void metrics_close(void) {
    free(metrics);
    metrics = NULL; // PRODUCER
}

__attribute__((noinline)) long count_flush(void) {
    return ++metrics->flushes; // CRASH
}

static void *flusher(void *label) {
    printf("%s flush %ld\n", (const char *)label, count_flush());
    return NULL;
}

static void flush_in_background(char *label) {
    pthread_t thread;
    pthread_create(&thread, NULL, flusher, label);
    pthread_join(thread, NULL);
}

int main(void) {
    metrics_open();
    metrics->requests += 3;
    flush_in_background("periodic");
    metrics_close();
    flush_in_background("final");
    return 0;
}
