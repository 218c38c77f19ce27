"""Hardware watchpoints in lldb, with the old value and the line that wrote. Loaded at the first watch."""

from __future__ import annotations

import itertools
import json
import os
import re
from typing import Any

import haltpoint_lldb_race as race
import lldb


def show(value: Any, depth: int) -> str:
    """An atomic keeps its number several fields deep."""
    fields = (f"{child.GetName()}: {show(child, depth - 1)}" for child in itertools.islice(value, 64 if depth else 0))
    return str(value.GetValue() or value.GetSummary() or f"{{{', '.join(fields)}}}")


class Watch:
    def __init__(self, frame: Any, address: int, kind: Any, point: Any) -> None:
        self.address, self.kind, self.point = address, kind, point
        # A local's place is used for other things once its frame has ended.
        thread = frame.GetThread()
        frames = thread if self.address >= thread.GetFrameAtIndex(0).GetSP() - 128 else ()
        self.owner = next(
            ((thread, f.GetCFA(), f.GetFunctionName()) for f in frames if self.address < f.GetCFA()), None
        )
        self.text = self.read(frame.GetThread().GetProcess().GetTarget())

    def read(self, target: Any) -> str:
        text = show(target.CreateValueFromAddress("value", lldb.SBAddress(self.address, target), self.kind), 6)
        return hex(int(text, 16)) if text.startswith("0x") else text

    def is_alive(self) -> bool:
        return self.owner is None or any((f.GetCFA(), f.GetFunctionName()) == self.owner[1:] for f in self.owner[0])


watches: dict[int, Watch] = {}


def remove(context: Any, number: int) -> str:
    if number in watches:
        context.target.DeleteWatchpoint(watches.pop(number).point.GetID())
        race.remove()
    return ""


def watch_writes(target: Any, address: int, size: int, error: Any) -> Any:
    """lldb 18 and later drop a write that seems to change nothing, as do all but one of those made together."""
    if not hasattr(lldb, "SBWatchpointOptions"):
        return target.WatchAddress(address, size, False, True, error)
    options = lldb.SBWatchpointOptions()
    options.SetWatchpointTypeWrite(lldb.eWatchpointWriteTypeAlways)
    return target.WatchpointCreateByAddress(address, size, options, error)


def start(context: Any, number: int, expression: str, thread: int, level: int) -> str:
    if number not in watches or not watches[number].is_alive():
        remove(context, number)
        frame = context.process.GetThreadByID(thread).GetFrameAtIndex(level)
        value = frame.GetValueForVariablePath(expression)
        value = value if value.GetError().Success() else frame.EvaluateExpression(expression)
        # The result of an expression may be a copy.
        if value.GetLoadAddress() == lldb.LLDB_INVALID_ADDRESS and "::" in expression:
            named = context.target.FindFirstGlobalVariable(expression)
            value = named if named.IsValid() else value
        address, kind = value.GetLoadAddress(), value.GetType()
        # Memory that the program has yet to get cannot be evaluated, but can be watched.
        if raw := re.fullmatch(r"\*\(unsigned long\*\)(0x[0-9a-f]+)", expression):
            address, kind = int(raw[1], 16), context.target.GetBasicType(lldb.eBasicTypeUnsignedLong)
        elif value.GetError().Fail():
            return str(value.GetError().GetCString()).strip().splitlines()[0]
        if address == lldb.LLDB_INVALID_ADDRESS or kind.size > 8:
            return f"it must be in memory and at most 8 bytes, and is {kind.size}; watch a field or an element"
        error = lldb.SBError()
        point = watch_writes(context.target, address, kind.size, error)
        if error.Fail():
            return str(error.GetCString())
        watches[number] = Watch(frame, address, kind, point)
    return "local" if watches[number].owner else "lasting"


def take(context: Any, own: int) -> str:
    trapped = [thread for thread in context.process if thread.GetStopReason() == lldb.eStopReasonWatchpoint]
    writers = list(filter(race.is_new, trapped))
    thread = context.process.GetThreadByID(own)
    if writers and all(writer.GetThreadID() != own for writer in writers):
        return ""  # Each of them has a stop of its own.
    # The stop comes after the instruction that wrote.
    place = context.target.ResolveLoadAddress(thread.GetFrameAtIndex(0).GetPC() - 1).GetLineEntry()
    if not os.path.isfile(place.GetFileSpec().fullpath or ""):
        # A library wrote it, so the line that called the library counts.
        callers = (frame.GetLineEntry() for frame in itertools.islice(thread, 1, 30))
        place = next((entry for entry in callers if os.path.isfile(entry.GetFileSpec().fullpath or "")), place)
    writes, numbers = [], " ".join(str(writer.GetThreadID()) for writer in writers or trapped)
    for number, watch in list(watches.items()):
        old, watch.text = watch.text, watch.read(context.target)
        if not watch.is_alive():
            remove(context, number)
        # Writes that came together may have undone each other.
        elif old != watch.text or len(writers) > 1 and len(watches) == 1:
            fields = (number, place.GetFileSpec().fullpath, place.GetLine(), old, watch.text, numbers)
            writes.append("\x1f".join(map(str, fields)))
    if writes and context.process.GetNumThreads() > 1:
        for writer in writers:
            race.note_write(context.target, writer)
    race.adjust(context.process, writers)
    return "\x1e".join(writes)


def command(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    name, *arguments = json.loads(argument)
    result.Print("\x1d" + globals()[name](context, *arguments))


def __lldb_init_module(debugger: Any, _: object) -> None:
    # So that lldb finds its callback, and so that it starts empty in an lldb that was kept.
    debugger.HandleCommand(f"command script import {race.__name__}")
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.command haltpoint-watch")
