"""Keeps the text of a C struct while the memory that it was made from stays the same.

Stepping reads the same wide structs at each stop, and comparing their bytes is far quicker than walking their fields.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gdb

MOST_TEXTS = 2000
LARGEST = 1 << 16

# A way to look at the program, and what it showed.
Look = tuple[Callable[[], Any], Any]
known: dict[tuple[int, ...], tuple[gdb.Type, str, list[Look]]] = {}
# For each text that is being made, outermost first, what it rests on.
making: list[list[Look]] = []


def observe(look: Callable[[], Any]) -> Any:
    """All that a text reads beyond the struct's own bytes must go through here."""
    seen = look()
    if making:
        making[-1].append((look, seen))
    return seen


def content(address: int, size: int) -> bytes | None:
    try:
        return bytes(gdb.selected_inferior().read_memory(address, size))
    except gdb.error:
        return None


def state(address: int, size: int) -> object:
    """Equal only while nothing has changed. So it never is for a struct that is huge, or readable only in part."""
    return (size <= LARGEST and content(address, size)) or (content(address, 1) and object())


def recall(address: int, kind: gdb.Type, layout: tuple[int, ...], make: Callable[[], str]) -> str:
    key, size = (address, *layout), kind.sizeof
    entry = known.get(key)
    if not entry or entry[0] != kind or any(look() != seen for look, seen in entry[2]):
        making.append([])
        try:
            observe(lambda: state(address, size))
            text = make()
        finally:
            looks = making.pop()
        if len(known) >= MOST_TEXTS:
            known.clear()
        entry = known[key] = (kind, text, looks)
    if making:
        making[-1].extend(entry[2])
    return entry[1]


# An address shows with the name of what is there.
gdb.events.new_objfile.connect(lambda _: known.clear())
