"""Times a workload between two calls of `checkpoint`, the only traced function.

The workloads share its file, so a tracer cannot dismiss them by file name.
"""

from __future__ import annotations

import csv
import io
import json
import random
import re
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass

WORDS = ["red", "green", "steel", "oak", "lamp", "desk", "chair", "shelf"]


@dataclass
class Order:
    customer: str
    item: str
    cents: int

    def discounted(self) -> int:
        return self.cents * 9 // 10 if self.cents > 5000 else self.cents


def mixed() -> int:
    """A small report job: objects, loops, sorting, and the library in Python and C."""
    generator = random.Random(1)
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    for _ in range(60_000):
        item = " ".join(generator.choices(WORDS, k=3))
        writer.writerow([f"c{generator.randrange(500)}", item, generator.randrange(9999)])

    sheet.seek(0)
    orders = [Order(name, item, int(cents)) for name, item, cents in csv.reader(sheet)]
    orders.sort(key=lambda order: (order.customer, -order.cents))
    spent: dict[str, int] = {}
    words: Counter[str] = Counter()
    for order in orders:
        spent[order.customer] = spent.get(order.customer, 0) + order.discounted()
        words.update(re.findall(r"\w+", order.item))

    report = json.dumps({"orders": [vars(order) for order in orders], "spent": spent})
    return zlib.crc32(f"{json.loads(report)['spent']}{words.most_common()}".encode())


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def call_heavy() -> int:
    """Nothing but calls: the worst case for a tracer that sees each one."""
    return fibonacci(32)


def checkpoint(micros: int, result: int) -> None:
    print(micros, result)


def main() -> None:
    workload = {"mixed": mixed, "call-heavy": call_heavy}[sys.argv[1]]
    checkpoint(0, 0)
    start = time.perf_counter_ns()
    result = workload()
    checkpoint((time.perf_counter_ns() - start) // 1000, result)


if __name__ == "__main__":
    main()
