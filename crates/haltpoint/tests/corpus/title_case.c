// expect: read-only-write
#include <ctype.h>
#include <stdio.h>

struct page {
    char *title;
    int number;
};

__attribute__((noinline)) void page_init(struct page *page, char *title, int number) {
    page->title = title ? title : "untitled"; // PRODUCER
    page->number = number;
}

__attribute__((noinline)) void capitalize(char *text) {
    text[0] = (char)toupper((unsigned char)text[0]); // CRASH
}

__attribute__((noinline)) void render(struct page *page) {
    capitalize(page->title);
    printf("%d. %s\n", page->number, page->title);
}

int main(void) {
    char preface[] = "preface";
    struct page pages[2];
    page_init(&pages[0], preface, 1);
    page_init(&pages[1], NULL, 2);
    for (int i = 0; i < 2; i++) {
        render(&pages[i]);
    }
    return 0;
}
