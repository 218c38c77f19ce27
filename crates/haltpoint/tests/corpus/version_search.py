# expect: busy-loop
RELEASES = [3, 8, 15, 16, 23, 42]


def first_at_least(versions, wanted):
    low, high = 0, len(versions) - 1
    while low < high:  # SPINS
        middle = (low + high) // 2
        if versions[middle] < wanted:
            low = middle
        else:
            high = middle
    return versions[low]


def main():
    for wanted in (2, 20):
        print(wanted, "->", first_at_least(RELEASES, wanted))


main()
