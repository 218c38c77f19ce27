"""Catches the result of an optimised function that returns during a step over.

Such a function often leaves from the middle of a line, with no stop at its `return` from which to step out. At the
stop that follows, `$_haltpoint_result` holds the result, or 0 for a function that has none. At others it is void.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from typing import Any

import gdb

# gcc records its options.
OPTIMISING = re.compile(r" -O(?!0)")

results: list[gdb.Value] = []
points: list[gdb.FinishBreakpoint] = []


class Return(gdb.FinishBreakpoint):  # type: ignore[misc]
    is_void = False

    def stop(self) -> bool:
        if self.is_void or self.return_value is not None:
            results.append(gdb.Value(0) if self.is_void else self.return_value)
        return False


def expect(frame: gdb.Frame) -> None:
    # The outermost frame has nowhere to return to.
    with contextlib.suppress(ValueError, gdb.error):
        # A copy that the compiler made, such as f.isra.0, may have dropped its result.
        symbol = gdb.execute(f"info symbol {frame.pc()}", to_string=True).partition(" in section")[0]
        if frame.function() and "." not in symbol:
            points.append(Return(frame, internal=True))
            points[-1].is_void = frame.function().type.target().strip_typedefs().code == gdb.TYPE_CODE_VOID


def begin_move(command: str, *others: Any, **named: Any) -> Any:
    """Stands in for what gdb's DAP starts a step with."""
    frame = gdb.newest_frame() if command == "next" else None
    table = frame and frame.type() == gdb.NORMAL_FRAME and frame.find_sal().symtab
    if table and OPTIMISING.search(table.producer or ""):
        expect(frame)
    return move(command, *others, **named)


def delete(point: gdb.FinishBreakpoint) -> None:
    if point.is_valid():
        point.delete()


def tell(event: object) -> None:
    gdb.set_convenience_variable("_haltpoint_result", results[0] if results else None)
    results.clear()
    while points:
        gdb.post_event(functools.partial(delete, points.pop()))  # gdb is still using it.


steps = vars(sys.modules["gdb.dap.next"])
move: Any = steps.get("exec_and_expect_stop")
steps["exec_and_expect_stop"] = begin_move
gdb.events.stop.connect(tell)
gdb.events.exited.connect(lambda _: results.clear())
