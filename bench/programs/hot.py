"""Runs one line as many times as the argument says."""

import sys


def spin(count: int) -> int:
    total = 0
    for i in range(count):
        total += i % 7
    return total


if __name__ == "__main__":
    print(spin(int(sys.argv[1])))
