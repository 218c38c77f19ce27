// expect: assertion
#include <assert.h>
#include <stdio.h>

struct arena {
    size_t used;
    char memory[256];
};

static size_t padded(size_t size) {
    return (size + 7) & ~(size_t)3; // PRODUCER
}

__attribute__((noinline)) void *take(struct arena *arena, size_t size) {
    assert(size % 8 == 0); // CRASH
    arena->used += size;
    return arena->memory + arena->used - size;
}

__attribute__((noinline)) char *new_label(struct arena *arena, size_t length) {
    size_t size = padded(length + 1); // PRODUCER
    char *label = take(arena, size);
    label[0] = '\0';
    return label;
}

int main(void) {
    struct arena arena = {0};
    new_label(&arena, 2);
    new_label(&arena, 13);
    printf("%zu bytes used\n", arena.used);
    return 0;
}
