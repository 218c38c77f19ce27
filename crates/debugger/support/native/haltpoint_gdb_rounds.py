"""Has a function's breakpoint hit once a call.

gdb breaks after the prologue. Where the function begins with a loop, each round comes back to that address. A
breakpoint of ours at the function's first instruction then tells a call from a round.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any

import gdb
from haltpoint_gdb_lines import BRANCH, Point, is_inlined
from haltpoint_gdb_prologue import StandIn, owners, prologue_end

# The breakpoints whose latest hit was a round.
passed: set[int] = set()


def looping_start(address: int, line: int | None) -> int | None:
    """The function's first address, if `line` stands for the function and its code loops through `address`."""
    block = gdb.block_for_pc(address)
    while block and not block.function:
        block = block.superblock
    if not block or is_inlined(address):
        return None
    start = int(block.function.value().address)
    header, own = gdb.find_pc_line(start).line, gdb.find_pc_line(address).line
    is_header = line is None or line == block.function.line or line <= header and line < own
    if not is_header or address <= start:
        return None
    code = gdb.selected_inferior().architecture().disassemble(address, block.end - 1)
    targets = (re.search(r"\s(0x[0-9a-f]+)", one["asm"]) for one in code if BRANCH.search(one["asm"]))
    return start if any(target and start < int(target[1], 16) <= address for target in targets) else None


class Entry(gdb.Breakpoint):  # type: ignore[misc]
    def __init__(self, address: int) -> None:
        with gdb.with_parameter("language", "c"):
            super().__init__(f"*{address}", internal=True)
        self.address = address
        # The threads whose latest call has had its hit.
        self.inside: set[int] = set()

    def stop(self) -> bool:
        self.inside.discard(gdb.selected_thread().global_num)
        return False

    def remove(self) -> None:
        if self.is_valid():
            self.delete()


class OnceACall(Point):
    def __init__(self, **place: Any) -> None:
        super().__init__(**place)
        self.line = place.get("line")
        self.entries: dict[int, Entry | None] = {}
        self.stand_ins: dict[int, StandIn | None] = {}
        selected = gdb.selected_thread()
        if selected and selected.is_stopped():
            self.pass_calls_under_way(selected)

    def entry(self, address: int) -> Entry | None:
        if address not in self.entries:
            self.entries[address] = None
            with contextlib.suppress(RuntimeError):  # Code without symbols keeps every hit.
                start = looping_start(address, self.line)
                self.entries[address] = Entry(start) if start else None
        return self.entries[address]

    def pass_calls_under_way(self, selected: gdb.InferiorThread) -> None:
        for address in (place.address for place in self.locations):
            if entry := self.entry(address):
                for thread in selected.inferior.threads():
                    thread.switch()
                    at = gdb.newest_frame().pc()
                    # Another thread at this address has its hit still to tell.
                    if not entry.address <= at < address + (thread != selected):
                        entry.inside.add(thread.global_num)
                selected.switch()

    def is_early(self, address: int) -> bool:
        if address not in self.stand_ins:
            self.stand_ins[address] = None
            with contextlib.suppress(RuntimeError):
                end = prologue_end(gdb.newest_frame())
                self.stand_ins[address] = StandIn(self, address, end) if end else None
        return self.stand_ins[address] is not None

    def is_round(self, address: int) -> bool:
        """Whether this hit is not the call's own. Call once at each."""
        if self.is_early(address):
            return True
        if not (entry := self.entry(address)):
            return False
        thread = gdb.selected_thread().global_num
        was_inside = thread in entry.inside
        entry.inside.add(thread)
        (passed.add if was_inside else passed.discard)(self.number)
        return was_inside


def drop_rounds(message: Any) -> None:
    """gdb lists a breakpoint that a step ends at, even one that would not have stopped."""
    if message.get("event") == "stopped" and (numbers := message["body"].get("hitBreakpointIds")):
        known = dict.fromkeys(owners.get(number, number) for number in numbers)
        message["body"]["hitBreakpointIds"] = [number for number in known if number not in passed]


def remove_entries(point: gdb.Breakpoint) -> None:
    for entry in filter(None, [*getattr(point, "entries", {}).values(), *getattr(point, "stand_ins", {}).values()]):
        gdb.post_event(entry.remove)  # gdb may be going through its breakpoints.


gdb.events.breakpoint_deleted.connect(remove_entries)
