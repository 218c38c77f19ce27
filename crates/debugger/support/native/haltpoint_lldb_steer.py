"""Jumps to a line and freezes threads in lldb. Loaded at the first use."""

from __future__ import annotations

import json
from typing import Any

import lldb


def jump(context: Any, thread: int, line: int) -> str:
    frame, target = context.process.GetThreadByID(thread).GetFrameAtIndex(0), context.target
    function, file = frame.GetFunction(), frame.GetLineEntry().GetFileSpec()
    start, end = (address.GetLoadAddress(target) for address in (function.GetStartAddress(), function.GetEndAddress()))
    entries = (entry for entry in frame.GetCompileUnit() if entry.GetLine() == line and entry.GetFileSpec() == file)
    addresses = [entry.GetStartAddress().GetLoadAddress(target) for entry in entries]
    first = min((address for address in addresses if start <= address < end), default=None)
    if first is None:
        return "the function has no code on it"
    if first == start:
        return "that would set up the function's frame a second time"
    return "done" if frame.SetPC(first) else "lldb could not write the program counter"


def freeze(context: Any, number: int, is_frozen: bool) -> str:
    thread, error = context.process.GetThreadByID(number), lldb.SBError()
    is_done = thread.Suspend(error) if is_frozen else thread.Resume(error)
    return "done" if is_done else str(error.GetCString())


def command(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    name, *arguments = json.loads(argument)
    result.Print("\x1d" + (jump(context, *arguments) if name == "jump" else freeze(context, *arguments)))


def __lldb_init_module(debugger: Any, _: object) -> None:
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.command haltpoint-steer")
