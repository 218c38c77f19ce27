#include <stdio.h>

/* Scoring rounds in a row build a multiplier. A zero round should reset it. */
static int score(const int *rounds, int count, int *log) {
    int total = 0, combo = 0;
    for (int i = 0; i < count; i++) {
        int points = rounds[i];
        if (points > 0)
            combo++;
        total += points * combo;
        log[i] = total;
    }
    return total;
}

int main(void) {
    int rounds[] = {5, 3, 0, 4, 2, 0, 6};
    int log[7];
    printf("%d expected 25\n", score(rounds, 7, log));
    return 0;
}
