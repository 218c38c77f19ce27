"""Catches the result of an optimised function that returns during a step over.

Such a function often leaves from the middle of a line, with no stop at its `return` from which to step out. At the
stop that follows, `$_haltpoint_result` holds the result, or 0 for a function that has none. At others it is void.

No stop follows a function's last line either. So after that step, or a step out, `$_haltpoint_left(p)` and
`$_haltpoint_left(*p)` show a pointer argument as the function left it. `$_haltpoint_optimised` is 1 after a step from
optimised code.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import gdb
from haltpoint_gdb import DEPTH, OPAQUE, ROOM, read, remembered
from haltpoint_gdb_lines import early_frames

# gcc records its options.
OPTIMISING = re.compile(r" -O(?!0)")

results: list[gdb.Value] = []
points: list[gdb.FinishBreakpoint] = []
arguments: dict[str, Callable[[], str]] = {}


def note_arguments(frame: gdb.Frame) -> None:
    block = frame.block()
    while not block.function:
        block = block.superblock
    for symbol in (symbol for symbol in block if symbol.is_argument):
        with contextlib.suppress(gdb.error):
            value = symbol.value(frame)
            kind = value.type.strip_typedefs()
            if kind.code == gdb.TYPE_CODE_PTR and kind.target().code not in OPAQUE and int(value):
                pointer = gdb.Value(int(value)).cast(value.type)  # It outlives the frame.
                for name, shown in ((symbol.name, pointer), (f"*{symbol.name}", pointer.dereference())):
                    arguments[f"$_haltpoint_left({name})"] = functools.partial(read, shown, ROOM, DEPTH)


class Return(gdb.FinishBreakpoint):  # type: ignore[misc]
    is_void = False

    def stop(self) -> bool:
        if self.is_void or self.return_value is not None:
            results.append(gdb.Value(0) if self.is_void else self.return_value)
        # The caller runs on before the step ends.
        remembered.update({name: functools.partial(str, show()) for name, show in arguments.items()})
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
    remembered.clear()
    if command == "step" and early_frames.enter():
        return None
    frame = gdb.newest_frame() if command in ("next", "finish &") else None
    table = frame and frame.find_sal().symtab
    is_optimised = bool(table and OPTIMISING.search(table.producer or ""))
    gdb.set_convenience_variable("_haltpoint_optimised", int(is_optimised))
    if frame and table and frame.type() == gdb.NORMAL_FRAME and (is_optimised or command != "next"):
        if frame.function():
            note_arguments(frame)
        if command == "next":
            expect(frame)
    return move(command, *others, **named)


def delete(point: gdb.FinishBreakpoint) -> None:
    if point.is_valid():
        point.delete()


def tell(event: object) -> None:
    gdb.set_convenience_variable("_haltpoint_result", results[0] if results else None)
    results.clear()
    if getattr(event, "details", {}).get("reason") == "function-finished":
        remembered.update(arguments)
    arguments.clear()
    while points:
        gdb.post_event(functools.partial(delete, points.pop()))  # gdb is still using it.


def forget(event: object) -> None:
    results.clear()
    arguments.clear()
    remembered.clear()


steps = vars(sys.modules["gdb.dap.next"])
move: Any = steps.get("exec_and_expect_stop")
steps["exec_and_expect_stop"] = begin_move
gdb.events.stop.connect(tell)
gdb.events.exited.connect(forget)
