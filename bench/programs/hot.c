/* Runs one line as many times as the argument says. */
#include <stdio.h>
#include <stdlib.h>

static int spin(int count) {
    int total = 0;
    for (int i = 0; i < count; i++) {
        total += i % 7;
    }
    return total;
}

int main(int argc, char **argv) {
    printf("%d\n", spin(argc > 1 ? atoi(argv[1]) : 0));
    return 0;
}
