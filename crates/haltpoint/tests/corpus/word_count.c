// expect: no-crash
#include <ctype.h>
#include <stdio.h>

static int starts_word(const char *text, int i) {
    return !isspace((unsigned char)text[i]) && (i == 0 || isspace((unsigned char)text[i - 1]));
}

static int count_words(const char *text) {
    int words = 0;
    for (int i = 0; text[i]; i++) {
        words += starts_word(text, i);
    }
    return words;
}

int main(void) {
    printf("%d words\n", count_words("error: segmentation fault is only text here"));
    return 0;
}
