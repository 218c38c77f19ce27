"""Moves a hit past a prologue that gdb did not skip.

One optimised function in a compilation unit, as from fmt's `#pragma GCC optimize`, makes gdb break at the first
instruction of all the others too. Their arguments are not stored yet there, and read as garbage.
"""

from __future__ import annotations

import gdb

LARGEST_FRAME = 1 << 24

# For the number of each stand-in, that of the breakpoint which the client knows.
owners: dict[int, int] = {}


def prologue_end(frame: gdb.Frame) -> int | None:
    """Where the arguments are in place, if some now lie in a part of the stack that the call has yet to take."""
    function = frame.function()
    if not function or frame.type() != gdb.NORMAL_FRAME or int(function.value().address) != frame.pc():
        return None
    block, top = frame.block(), int(frame.read_register("sp"))
    while not block.function:
        block = block.superblock
    places = (symbol.value(frame).address for symbol in block if symbol.is_argument)
    if not any(place is not None and 0 < top - int(place) < LARGEST_FRAME for place in places):
        return None
    last = frame.find_sal().last
    return int(last) + 1 if last and last + 1 < block.end else None


class StandIn(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, owner: gdb.Breakpoint, early: int, address: int) -> None:
        with gdb.with_parameter("language", "c"):
            super().__init__(f"*{address}", internal=True)
        self.owner, owners[self.number] = owner, owner.number
        for place in owner.locations:
            if place.address == early:
                place.enabled = False

    def stop(self) -> bool:
        if not self.owner.is_valid() or not self.owner.stop():
            return False
        try:
            return not self.owner.condition or bool(gdb.parse_and_eval(self.owner.condition))
        except gdb.error:
            return True  # As gdb does. The client then finds out why.

    def remove(self) -> None:
        if self.is_valid():
            self.delete()
