// expect: use-after-free
#include <stdio.h>
#include <stdlib.h>

struct job {
    struct job *next;
    const char *name;
    int done;
};

__attribute__((noinline)) struct job *push(struct job *next, const char *name, int done) {
    struct job *job = malloc(sizeof *job);
    *job = (struct job){next, name, done};
    return job;
}

__attribute__((noinline)) void reap(struct job *queue) {
    while (queue) {
        struct job *next = queue->next;
        if (queue->done) {
            free(queue); // PRODUCER
        }
        queue = next;
    }
}

__attribute__((noinline)) char initial(const struct job *job) {
    return job->name[0]; // CRASH
}

int main(void) {
    struct job *queue = push(NULL, "upload", 0);
    queue = push(queue, "resize", 1);
    queue = push(queue, "fetch", 0);
    reap(queue);
    for (struct job *job = queue; job; job = job->next) {
        putchar(initial(job));
    }
    return 0;
}
