// expect: bad-call
#include <stdio.h>
#include <string.h>

typedef int (*handler)(int);

static int twice(int value) {
    return 2 * value;
}

struct command {
    const char *name;
    handler run;
} commands[] = {{"twice", twice}};

__attribute__((noinline)) handler find_handler(const char *name) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(commands[i].name, name) == 0) {
            return commands[i].run;
        }
    }
    return NULL;
}

__attribute__((noinline)) void apply(handler run, int value) {
    printf("%d\n", run(value)); // CRASH
}

int main(void) {
    const char *script[] = {"twice", "Twice"};
    for (int i = 0; i < 2; i++) {
        handler run = find_handler(script[i]); // PRODUCER
        apply(run, 21);
    }
    return 0;
}
