"""Has a function's breakpoint hit once a call.

lldb breaks after the prologue. Where the function begins with a loop, each round comes back to that address.
Breakpoints of ours, at the function's first instruction and at its jumps back, tell by which way a thread came. Hits
themselves could not tell, since a callback does not see those at which a condition fails.
"""

from __future__ import annotations

import json
import re
from typing import Any

import lldb

JUMP = re.compile(r"j[a-z]+|b|b\.\w+|[ct]bn?z")

# For each breakpoint and address that was hit, the threads that have jumped back to it since they entered its function.
returners: dict[tuple[int, int], set[int]] = {}
# What each breakpoint of ours is for, and whether it is at a jump.
marks: dict[int, tuple[tuple[int, int], bool]] = {}


def is_of_function(point: Any, frame: Any) -> bool:
    """Whether it was set by the function's name, or on its header."""
    stream = lldb.SBStream()
    point.SerializeToStructuredData().GetAsJSON(stream)
    options = json.loads(stream.GetData() or "{}").get("Breakpoint", {}).get("BKPTResolver", {}).get("Options", {})
    header, own = frame.GetFunction().GetStartAddress().GetLineEntry().GetLine(), frame.GetLineEntry().GetLine()
    line = options.get("LineNumber", own)
    return "SymbolNames" in options or line <= header and line < own


def jumps_back(target: Any, frame: Any) -> list[Any]:
    """Those that lead from here or further on to the code between the function's start and here."""
    function, here, jumps = frame.GetFunction(), frame.GetPC(), []
    start = function.GetStartAddress().GetLoadAddress(target)
    for one in function.GetInstructions(target):
        goal = JUMP.fullmatch(one.GetMnemonic(target)) and re.search(r"0x[0-9a-f]+$", one.GetOperands(target))
        if goal and start < int(goal[0], 16) <= here <= one.GetAddress().GetLoadAddress(target):
            jumps.append(one.GetAddress())
    return jumps


def drop_steps(frame: Any) -> None:
    """lldb keeps a step that a hit has cut short, and would go on with it when a later one ends at a round."""
    interpreter = frame.GetThread().GetProcess().GetTarget().GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand("thread plan discard 1", lldb.SBExecutionContext(frame), lldb.SBCommandReturnObject())


def mark_loops(frame: Any) -> None:
    """Call at a stop. A function's first stop is taken for a call."""
    thread, start = frame.GetThread(), frame.GetFunction().GetStartAddress()
    target = thread.GetProcess().GetTarget()
    if thread.GetStopReason() != lldb.eStopReasonBreakpoint or not start.IsValid() or frame.IsInlined():
        return
    for at in range(0, thread.GetStopReasonDataCount(), 2):
        point = target.FindBreakpointByID(thread.GetStopReasonDataAtIndex(at))
        key = point.GetID(), frame.GetPC()
        if any(own == key for own, _ in marks.values()):
            drop_steps(frame)
        if key in returners or point.MatchesName("haltpoint"):
            continue
        returners[key] = set()
        if is_of_function(point, frame) and (jumps := jumps_back(target, frame)):
            point.SetScriptCallbackFunction(f"{__name__}.is_call")
            for address in (start, *jumps):
                mark = target.BreakpointCreateBySBAddress(address)
                mark.AddName("haltpoint")
                mark.SetScriptCallbackFunction(f"{__name__}.note_way")
                marks[mark.GetID()] = key, address is not start
            drop_steps(frame)


def note_way(frame: Any, location: Any, _: object) -> bool:
    mark = location.GetBreakpoint()
    key, is_jump = marks[mark.GetID()]
    (returners[key].add if is_jump else returners[key].discard)(frame.GetThread().GetThreadID())
    if not mark.GetTarget().FindBreakpointByID(key[0]).IsValid():
        mark.SetEnabled(False)
    return False


def is_round(point: Any, frame: Any) -> bool:
    return frame.GetThread().GetThreadID() in returners.get((point.GetID(), frame.GetPC()), ())


def is_call(frame: Any, location: Any, _: object) -> bool:
    return not is_round(location.GetBreakpoint(), frame)


def __lldb_init_module(debugger: Any, _: object) -> None:
    # A kept lldb numbers the breakpoints of each run from 1.
    returners.clear()
    marks.clear()
