"""Has lldb's threads write a watched value one at a time, by the means that haltpoint_gdb_race.py describes."""

from __future__ import annotations

from typing import Any

import lldb

FREE_PASSES, PASSES_PER_WRITE = 1000, 20
# lldb lists some of an x86 instruction's prefixes as instructions.
PREFIXES = frozenset(b"\xf0\xf2\xf3\x26\x2e\x36\x3e\x64\x65\x66\x67" + bytes(range(0x40, 0x50)))
OWN = "haltpoint"

# By the address at which the instruction ends.
gates: dict[int, Any] = {}
credit: dict[int, int] = {}
# A thread keeps its reason to stop while it is held. These stand where their write was told, and passed no gate since.
told: dict[int, int] = {}


def on_pass(frame: Any, location: Any, _: object) -> bool:
    told.pop(frame.GetThread().GetThreadID(), None)
    gate = location.GetBreakpoint()
    credit[gate.GetID()] -= 1
    if credit[gate.GetID()] <= 0:
        gate.SetEnabled(False)
    return False


def start_of_instruction(target: Any, end: int) -> int | None:
    line = target.ResolveLoadAddress(end - 1).GetLineEntry()
    if not line.IsValid():
        return None
    start = at = int(line.GetStartAddress().GetLoadAddress(target))
    code = target.GetProcess().ReadMemory(at, end - at, lldb.SBError()) or b""
    for instruction in target.GetInstructions(line.GetStartAddress(), code):
        at += instruction.GetByteSize()
        if at == end:
            return start
        if not PREFIXES.issuperset(code[start - end : at - end]):
            start = at
    return None


def is_new(writer: Any) -> bool:
    end = writer.GetFrameAtIndex(0).GetPC()
    return not (told.get(writer.GetThreadID()) == end and end in gates and gates[end].IsEnabled())


def note_write(target: Any, writer: Any) -> None:
    end = writer.GetFrameAtIndex(0).GetPC()
    if end in gates:
        credit[gates[end].GetID()] += PASSES_PER_WRITE
    elif target.GetTriple().startswith("x86_64") and (start := start_of_instruction(target, end)):
        gate = gates[end] = target.BreakpointCreateByAddress(start)
        credit[gate.GetID()] = FREE_PASSES
        gate.AddName(OWN)
        gate.SetScriptCallbackFunction(f"{__name__}.on_pass")


def adjust(process: Any, writers: list[Any]) -> None:
    """A thread that is held at another breakpoint, while one passes a gate, would be told to have hit it again."""
    held = (thread for thread in process if thread.GetStopReason() == lldb.eStopReasonBreakpoint)
    numbers = (one.GetStopReasonDataAtIndex(at) for one in held for at in range(0, one.GetStopReasonDataCount(), 2))
    is_clear = all(number in credit for number in numbers)
    for gate in gates.values():
        gate.SetEnabled(is_clear and credit[gate.GetID()] > 0)
    told.update((writer.GetThreadID(), writer.GetFrameAtIndex(0).GetPC()) for writer in writers)


def remove() -> None:
    """They are only switched off, since a stop at one may be on its way."""
    for gate in gates.values():
        gate.SetEnabled(False)
    gates.clear()
