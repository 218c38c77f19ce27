// expect: double-free
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct message {
    char *body;
    int attempts;
};

size_t max_body = 8;

__attribute__((noinline)) int deliver(struct message *message) {
    message->attempts++;
    if (strlen(message->body) > max_body) {
        free(message->body); // PRODUCER
        return -1;
    }
    return puts(message->body);
}

__attribute__((noinline)) void discard(struct message *message) {
    free(message->body); // CRASH
    message->body = NULL;
}

int main(void) {
    const char *texts[] = {"hello", "a longer greeting"};
    int failures = 0;
    for (int i = 0; i < 2; i++) {
        struct message message = {strdup(texts[i]), 0};
        failures += deliver(&message) < 0;
        discard(&message);
    }
    return failures;
}
