"""Makes a breakpoint in optimised code hit once, and in the function that its line is in.

A compiler may mark the end of a line with no instruction, at the first address of the next line. gdb breaks there too,
where the line's variables are gone. Such a place is switched off when the line's own code runs straight into it.

A line that begins with an inlined call has the callee's first address, where gdb shows the callee and its variables.
Such a frame is left out, until a step into it.
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterator
from typing import Any

import gdb
from haltpoint_gdb import is_synthetic

LONGEST_LINE = 400
BRANCH = re.compile(r"\b(?:j[a-z]+|retq?|b|br|b\.\w+|[ct]bn?z)(?:\s|$)")

# Each hit is a change of its breakpoint too.
checked: dict[int, list[int]] = {}


def is_tail(start: int, address: int, line: int) -> bool:
    if not 0 < address - start <= LONGEST_LINE or gdb.find_pc_line(address).line == line:
        return False
    code = gdb.selected_inferior().architecture().disassemble(start, address - 1)
    return all(gdb.find_pc_line(one["addr"]).line == line and not BRANCH.search(one["asm"]) for one in code)


def drop_tails(point: gdb.Breakpoint) -> None:
    places = point.locations if point.type == gdb.BP_BREAKPOINT else []
    if len(places) < 2 or checked.get(point.number) == [place.address for place in places]:
        return
    checked[point.number] = [place.address for place in places]
    for before, place in zip(places, places[1:]):
        try:
            if place.enabled and place.source and is_tail(before.address, place.address, place.source[1]):
                place.enabled = False
        except gdb.error:
            pass  # Code that cannot be read keeps its breakpoint.


def has_reached(frame: gdb.Frame, path: str, line: int) -> bool:
    function, place = frame.function(), frame.find_sal()
    # The line of an inlined function's symbol is that of its call.
    first = function.line if function and frame.type() != gdb.INLINE_FRAME else place.line
    return bool(place.symtab and place.symtab.fullname() == path and first <= line <= place.line)


def own_frame(point: gdb.Breakpoint) -> gdb.Frame:
    """The frame that a breakpoint's line is in, at a hit."""
    newest = frame = gdb.newest_frame()
    if frame.type() != gdb.INLINE_FRAME or point.type != gdb.BP_BREAKPOINT:
        return newest
    place = next((place for place in point.locations if place.address == frame.pc() and place.source), None)
    while place and not has_reached(frame, place.fullname, place.source[1]):
        if frame.type() != gdb.INLINE_FRAME:
            return newest
        frame = frame.older()
    return frame


def is_inlined(address: int) -> bool:
    block, functions = gdb.block_for_pc(address), 0
    while block:
        block, functions = block.superblock, functions + bool(block.function)
    return functions > 1


def has_synthetic_pointer(address: int) -> bool:
    try:
        return "implicit_pointer" in gdb.execute(f"with language c -- info scope *{address}", to_string=True)
    except gdb.error:
        return False  # There are no symbols for this address.


class InOwnFrame(gdb.Function):  # type: ignore[misc]
    def invoke(self, number: gdb.Value) -> gdb.Value:
        point = next(point for point in gdb.breakpoints() if point.number == int(number))
        own_frame(point).select()
        value = gdb.parse_and_eval(point.own_condition)
        return gdb.Value(1) if is_synthetic(value) else value


class Point(gdb.Breakpoint):  # type: ignore[misc]
    """gdb looks a condition's names up in the innermost function, and takes a synthetic pointer for null."""

    def __setattr__(self, name: str, value: Any) -> None:
        places = self.locations if name == "condition" and value else []
        if any(is_inlined(place.address) or has_synthetic_pointer(place.address) for place in places):
            self.own_condition, value = value, f"$_haltpoint_own({self.number})"
        super().__setattr__(name, value)


class EarlyFrames:
    """A frame filter. It is on only at such a stop, since any filter slows a stack down."""

    name, priority, enabled = "haltpoint-inlined", 100, False
    count, thread = 0, None

    def note_stop(self, event: gdb.StopEvent) -> None:
        self.count = min((own_frame(point).level() for point in getattr(event, "breakpoints", [])), default=0)
        self.enabled, self.thread = self.count > 0, gdb.selected_thread()

    def enter(self) -> bool:
        """Steps into the next frame that is left out, if there is one. The program is there already."""
        if not self.count or gdb.selected_thread() != self.thread:
            return False
        self.count -= 1
        self.enabled = self.count > 0
        sys.modules["gdb.dap.frames"]._clear_frame_ids(None)
        stop = {"reason": "step", "threadId": gdb.selected_thread().global_num, "allThreadsStopped": True}
        sys.modules["gdb.dap.server"].send_event("stopped", stop)
        return True

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return itertools.islice(frames, self.count if gdb.selected_thread() == self.thread else 0, None)


InOwnFrame("_haltpoint_own")
early_frames = gdb.frame_filters[EarlyFrames.name] = EarlyFrames()
gdb.events.stop.connect(early_frames.note_stop)
gdb.events.breakpoint_created.connect(drop_tails)
gdb.events.breakpoint_modified.connect(drop_tails)
gdb.events.breakpoint_deleted.connect(lambda point: checked.pop(point.number, None))
