// expect: heap-corruption
#include <stdio.h>
#include <stdlib.h>

int window_size = 24;

__attribute__((noinline)) int *new_window(int count) {
    return malloc(count); // PRODUCER
}

__attribute__((noinline)) void mark_missing(int *window, int count) {
    for (int i = 0; i < count; i++) {
        window[i] = -1; // PRODUCER
    }
}

__attribute__((noinline)) char *describe(const int *window, int count) {
    char *text = malloc(200); // CRASH
    snprintf(text, 200, "%d samples, first %d", count, window[0]);
    return text;
}

int main(void) {
    int *window = new_window(window_size);
    mark_missing(window, window_size);
    char *text = describe(window, window_size);
    puts(text);
    free(text);
    free(window);
    return 0;
}
