"""Finds the reference by which a Rust closure has borrowed a slice, string or trait object, for gdb and lldb.

rustc describes such a variable as its first element. The closure's environment holds the whole reference, and the
variable's location leads through it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

# What an environment's field is called, before the name of the variable that it borrows.
BORROWED = "_ref__"
# From the frame's base to the reference, which the last step follows.
LOCATION = re.compile(r"DW_OP_fbreg ([-+]?\d+)((?:,? DW_OP_deref|,? DW_OP_plus_uconst \w+)*),? DW_OP_deref(?!,? DW)")


def reference(location: str, bases: Iterable[int], first: int, word_at: Callable[[int], int]) -> int | None:
    """Neither debugger tells a frame's base. The right one of `bases` leads to the first element, at `first`."""
    place = LOCATION.search(location)
    if not place:
        return None
    for base in bases:
        address = (base + int(place[1])) % (1 << 64)
        for offset in re.findall(r"deref|uconst (\w+)", place[2]):
            address = (address + int(offset, 0)) % (1 << 64) if offset else word_at(address)
        if first and word_at(address) == first:
            return address
    return None
