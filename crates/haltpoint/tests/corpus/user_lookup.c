// expect: null-dereference
#include <stdio.h>
#include <string.h>

struct user {
    const char *name;
    int age;
};

struct user users[] = {{"ada", 36}, {"bob", 41}, {"cy", 29}};
const char *guests[] = {"ada", "zed", "cy"};

__attribute__((noinline)) struct user *find_user(const char *key) {
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (strcmp(users[i].name, key) == 0) {
            return &users[i];
        }
    }
    return NULL;
}

__attribute__((noinline)) int ticket_price(const struct user *user) {
    return user->age < 30 ? 8 : 12; // CRASH
}

__attribute__((noinline)) void admit(const char *key) {
    struct user *found = find_user(key); // PRODUCER
    printf("%s pays %d\n", key, ticket_price(found));
}

int main(void) {
    for (int i = 0; i < 3; i++) {
        admit(guests[i]);
    }
    return 0;
}
