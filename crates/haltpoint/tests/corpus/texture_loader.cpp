// expect: abort
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

[[gnu::noinline]] std::string extension_of(const std::string &path) {
    return path.substr(path.find('.') + 1); // PRODUCER
}

[[gnu::noinline]] int channels_for(const std::string &format) {
    if (format == "png") {
        return 4;
    }
    if (format == "jpg") {
        return 3;
    }
    std::fprintf(stderr, "fatal: unsupported format %s\n", format.c_str());
    std::abort(); // CRASH
}

void load_all() {
    for (const char *path : {"grass.png", "sky.v2.jpg"}) {
        std::string format = extension_of(path); // PRODUCER
        std::printf("%s: %d channels\n", path, channels_for(format));
    }
}

int main() {
    std::thread loader(load_all);
    loader.join();
}
