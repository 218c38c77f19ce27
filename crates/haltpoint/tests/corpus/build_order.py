# expect: stack-overflow
DEPENDENCIES = {"app": ["net"], "net": ["log"], "log": []}


def add_dependency(package, needs):
    DEPENDENCIES[package].append(needs)  # PRODUCER


def visit(package, order):
    for dependency in DEPENDENCIES[package]:
        visit(dependency, order)  # CRASH
    if package not in order:
        order.append(package)


def main():
    add_dependency("log", "net")  # PRODUCER
    order = []
    visit("app", order)
    print(order)


main()
