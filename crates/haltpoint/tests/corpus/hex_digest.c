// expect: stack-smashing flags: -fstack-protector-all
#include <stdio.h>

unsigned char digest[20] = {0xde, 0xad, 0xbe, 0xef, 0x01, 0x23, 0x45, 0x67};

__attribute__((noinline)) void to_hex(char *out, const unsigned char *bytes, size_t count) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < 2 * count; i++) {
        out[i] = digits[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15]; // PRODUCER
    }
}

__attribute__((noinline)) void print_digest(const unsigned char *bytes, size_t count) {
    char text[sizeof digest + 1];
    to_hex(text, bytes, count); // PRODUCER
    printf("%.12s\n", text);
} // CRASH

int main(void) {
    print_digest(digest, sizeof digest);
    return 0;
}
