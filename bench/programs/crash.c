/* Dereferences the result of a lookup that found nothing. */
#include <stdio.h>
#include <string.h>

struct user {
    const char *name;
    int age;
};

static struct user users[] = {{"ada", 36}, {"bob", 41}};

static struct user *find_user(const char *key) {
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (strcmp(users[i].name, key) == 0) {
            return &users[i];
        }
    }
    return NULL;
}

static int age_of(const struct user *user) {
    return user->age;
}

static void report(const char *key) {
    struct user *found = find_user(key);
    printf("%s is %d\n", key, age_of(found));
}

int main(void) {
    report("ada");
    report("zed");
    return 0;
}
