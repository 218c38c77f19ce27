// expect: uncaught-exception
#include <iostream>
#include <map>
#include <string>

using Options = std::map<std::string, std::string>;

[[gnu::noinline]] void add_option(Options &options, const std::string &line) {
    auto equals = line.find('=');
    options[line.substr(0, equals)] = line.substr(equals); // PRODUCER
}

[[gnu::noinline]] int worker_count(const Options &options) {
    const std::string &text = options.at("workers");
    int count = std::stoi(text); // CRASH
    return count > 0 ? count : 1;
}

int main() {
    Options options;
    for (const char *line : {"name=edge", "workers=4"}) {
        add_option(options, line);
    }
    std::cout << worker_count(options) << " workers\n";
}
