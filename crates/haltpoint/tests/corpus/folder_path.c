// expect: stack-overflow
#include <stdio.h>

struct folder {
    const char *name;
    struct folder *parent;
};

__attribute__((noinline)) void move_into(struct folder *folder, struct folder *target) {
    folder->parent = target; // PRODUCER
}

__attribute__((noinline)) void print_path(const struct folder *folder) {
    if (folder->parent) {
        print_path(folder->parent); // CRASH
    }
    printf("/%s", folder->name);
}

int main(void) {
    struct folder root = {"data", NULL};
    struct folder photos = {"photos", &root};
    struct folder trips = {"trips", &photos};
    move_into(&photos, &trips); // PRODUCER
    print_path(&trips);
    return 0;
}
