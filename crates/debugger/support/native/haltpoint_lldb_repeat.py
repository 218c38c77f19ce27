"""Tells a thread that comes back to a breakpoint from one that has gone round.

When a handled signal comes as lldb takes a thread past a breakpoint, the handler runs first and returns to the
breakpoint. lldb hears of no signal and counts another hit. What shows it is that no register has changed, and that the
kernel's record of the signal, left under the stack, names this place.
"""

from __future__ import annotations

from typing import Any

import lldb
from haltpoint_lldb_rounds import mark_loops

# The kernel leaves this much under the stack pointer alone, and its record with the vector registers fits in the rest.
RED_ZONE, RECORD_ROOM = 128, 16384
PAGE = 4096
GENERAL_REGISTERS = {"x86_64": 17, "aarch64": 33}

# By thread, its last hit: the number of the stop, the registers, and whether it was a repeat.
last_hits: dict[int, tuple[int, list[int], bool]] = {}


def take_signal_record(process: Any, stack: int, address: int) -> bool:
    """Wipes the two words, so that one signal explains one hit."""
    mark, end, error = stack.to_bytes(8, "little") + address.to_bytes(8, "little"), stack - RED_ZONE, lldb.SBError()
    # The stack may not reach that far down.
    for start in range(end - RECORD_ROOM & -PAGE, end, PAGE):
        if under := process.ReadMemory(start, end - start, error):
            at = under.rfind(mark)
            return at >= 0 and bool(process.WriteMemory(start + at, bytes(len(mark)), error))
    return False


def is_repeat(frame: Any) -> bool:
    """Call at each hit, as often as you like."""
    thread = frame.GetThread()
    process, general = thread.GetProcess(), frame.GetRegisters().GetValueAtIndex(0)
    stop, before, verdict = last_hits.get(thread.GetThreadID(), (-1, [], False))
    if stop != process.GetStopID():
        count = GENERAL_REGISTERS.get(process.GetTarget().GetTriple().split("-")[0], 0)
        registers = [general.GetChildAtIndex(at).GetValueAsUnsigned() for at in range(count)]
        verdict = bool(before) and registers == before and take_signal_record(process, frame.GetSP(), frame.GetPC())
        last_hits[thread.GetThreadID()] = process.GetStopID(), registers, verdict
    return verdict


def command(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    frame = context.process.GetThreadByID(int(argument)).GetFrameAtIndex(0)
    mark_loops(frame)
    result.Print(f"\x1d{is_repeat(frame)}")


def __lldb_init_module(debugger: Any, _: object) -> None:
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.command haltpoint-repeat")
