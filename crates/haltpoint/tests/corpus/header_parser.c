// expect: null-dereference
#include <stdio.h>
#include <string.h>

struct header {
    const char *line;
    const char *value;
};

const char *request[] = {"Host: example.test", "Accept: text/plain", "Connection close"};

__attribute__((noinline)) void parse_header(struct header *header, const char *line) {
    header->line = line;
    header->value = strchr(line, ':'); // PRODUCER
}

__attribute__((noinline)) size_t value_bytes(const struct header *headers, int count) {
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        total += strlen(headers[i].value) - 2; // CRASH
    }
    return total;
}

int main(void) {
    struct header headers[3];
    for (int i = 0; i < 3; i++) {
        parse_header(&headers[i], request[i]);
    }
    printf("%zu bytes of values\n", value_bytes(headers, 3));
    return 0;
}
