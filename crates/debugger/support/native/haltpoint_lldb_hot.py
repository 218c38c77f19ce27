"""Reads a hot logpoint's values inside lldb, before it decides to stop. Loaded when a logpoint turns hot.

A breakpoint of ours stands in for the adapter's. It reads only what runs no code and needs no children to be shown. At
any other hit it stops, and haltpoint reads that one as usual.
"""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable
from typing import Any

import lldb
from haltpoint_lldb_repeat import is_repeat
from haltpoint_lldb_rounds import is_round

TERM = r"[A-Za-z_]\w*(?:\.\w+|->\w+|\[\w+\])*|-?(?:0|[1-9]\d{0,17})"
COMPARISON = re.compile(rf"\s*({TERM})\s*(?:%\s*({TERM})\s*)?([=!<>]=|[<>])\s*({TERM})\s*", re.ASCII)
OPERATORS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
# The marks of a record, and what haltpoint would take for a failure.
AMBIGUOUS = re.compile("^<|[\x00-\x1f]")


class Declined(Exception):
    """haltpoint must read this hit by itself."""


def variable(frame: Any, path: str) -> Any:
    value = frame.GetValueForVariablePath(path, lldb.eDynamicDontRunTarget)
    if value.GetError().Fail():
        raise Declined
    return value


def integer(frame: Any, term: str) -> tuple[int, bool]:
    """The number, and whether its type is signed."""
    if term.lstrip("-").isdigit():
        return int(term), True
    value = variable(frame, term)
    flags, error = value.GetType().GetTypeFlags(), lldb.SBError()
    is_signed = bool(flags & lldb.eTypeIsSigned)
    number = value.GetValueAsSigned(error) if is_signed else value.GetValueAsUnsigned(error)
    if not flags & lldb.eTypeIsInteger or value.GetByteSize() > 8 or error.Fail():
        raise Declined
    return number, is_signed


def compare(frame: Any, left: str, modulus: str | None, sign: str, right: str) -> str:
    numbers, signs = zip(*(integer(frame, term) for term in (left, modulus, right) if term))
    # Here C and Python part.
    if min(numbers) < 0 and (modulus or not all(signs)) or modulus and not numbers[1]:
        raise Declined
    holds = getattr(operator, OPERATORS[sign])(numbers[0] % numbers[1] if modulus else numbers[0], numbers[-1])
    return "true" if holds else "false"


def reader(expression: str, opaque: re.Pattern[str]) -> Callable[[Any], str]:
    def show(frame: Any) -> str:
        value = variable(frame, expression)
        text = " ".join(filter(None, (value.GetValue(), value.GetSummary())))
        is_null = text.strip("0") == "x"
        if not text or AMBIGUOUS.search(text) or opaque.search(text) and not is_null and value.MightHaveChildren():
            raise Declined
        return text

    parts = COMPARISON.fullmatch(expression)
    return (lambda frame: compare(frame, *parts.groups())) if parts else show


class Logpoint:
    def __init__(self, original: Any, number: int, readers: list[Callable[[Any], str]], guards: int) -> None:
        self.original, self.number, self.readers, self.guards = original, number, readers, guards
        self.is_active = True
        self.stand_in: Any = None

    def read(self, frame: Any) -> list[str]:
        values = [read(frame) for read in self.readers[: self.guards]]
        if values and all(value in ("false", "0") for value in values):
            return values
        return values + [read(frame) for read in self.readers[self.guards :]]

    def has_plain_places(self) -> bool:
        """Only a real stop tells one pass through several addresses from several, or which inlined frame is meant."""
        addresses = [location.GetAddress() for location in self.original]
        starts = [address.GetFunction().GetStartAddress() for address in addresses]
        functions = {(str(start.GetModule().GetFileSpec()), start.GetFileAddress()) for start in starts}
        is_inlined = any(address.GetBlock().GetContainingInlinedBlock().IsValid() for address in addresses)
        return len(functions) == len(addresses) and not is_inlined


logpoints: list[Logpoint] = []
# The threads whose hit is left to haltpoint. When one of them stops, so do those whose hit has been told.
owing: set[int] = set()


class StandIn:
    """A scripted breakpoint. Unlike a callback, `was_hit` comes before lldb prepares a stop."""

    def __init__(self, breakpoint: Any, *_: object) -> None:
        self.breakpoint, self.logpoint = breakpoint, logpoints[-1]
        self.interpreter = breakpoint.GetTarget().GetDebugger().GetCommandInterpreter()
        self.result = lldb.SBCommandReturnObject()
        self.stop: Any = None

    def __callback__(self, _: object) -> None:
        """Comes for each module, and again when one is loaded."""
        self.stop = self.stop or self.breakpoint.AddFacadeLocation()
        for location in self.logpoint.original:
            self.breakpoint.AddLocation(location.GetAddress())
        self.logpoint.is_active &= self.logpoint.has_plain_places()

    def was_hit(self, frame: Any, _: object) -> Any:
        thread = frame.GetThread().GetThreadID()
        is_no_hit = is_repeat(frame) or is_round(self.logpoint.original, frame)
        if is_no_hit or self.logpoint.is_active and self.tell(frame, thread):
            return None
        owing.add(thread)
        return self.stop

    def tell(self, frame: Any, thread: int) -> bool:
        try:
            values = self.logpoint.read(frame)
        except Exception:
            return False
        record = "\x1f".join((f"\x01{self.logpoint.number}", str(thread), *values))
        body = json.dumps({"category": "console", "output": record}).replace("'", r"\u0027").replace("`", r"\u0060")
        # Through the adapter, so that it keeps its place before the next stop or the exit.
        self.interpreter.HandleCommand(f"lldb-dap send-event output '{body}'", self.result)
        is_sent = bool(self.result.Succeeded())
        self.result.Clear()
        return is_sent


def start(context: Any, thread: int, own: int, number: int, expressions: list[str], guards: int, opaque: str) -> str:
    """The new breakpoint's id and the values that it reads here, or nothing where it cannot do the job."""
    target = context.target
    owing.clear()
    for spent in [logpoint for logpoint in logpoints if not logpoint.stand_in.IsEnabled()]:
        target.BreakpointDelete(spent.stand_in.GetID())
        logpoints.remove(spent)
    readers = [reader(expression, re.compile(opaque)) for expression in expressions]
    logpoint = Logpoint(target.FindBreakpointByID(own), number, readers, guards)
    # `was_hit` came with lldb 22.
    if not hasattr(lldb.SBBreakpoint, "AddFacadeLocation") or not logpoint.has_plain_places():
        return ""
    try:
        values = logpoint.read(context.process.GetThreadByID(thread).GetFrameAtIndex(0))
    except Declined:
        return ""
    logpoints.append(logpoint)
    anywhere = lldb.SBFileSpecList()
    logpoint.stand_in = target.BreakpointCreateFromScript(
        f"{__name__}.StandIn", lldb.SBStructuredData(), anywhere, anywhere
    )
    if not logpoint.stand_in.GetNumLocations():
        target.BreakpointDelete(logpoints.pop().stand_in.GetID())
        return ""
    logpoint.original.SetEnabled(False)
    return json.dumps([logpoint.stand_in.GetID(), values])


def owes(_: object, thread: int) -> str:
    # Only at a stop: a hit that is on its way would be lost with its breakpoint.
    for logpoint in logpoints:
        if not logpoint.is_active:
            logpoint.original.SetEnabled(True)
            logpoint.stand_in.SetEnabled(False)
    is_owing = thread in owing
    owing.discard(thread)
    return json.dumps(is_owing)


def stop(_: object) -> str:
    """Gives all of them back. The program may be running, and in this order no hit is told twice."""
    for logpoint in logpoints:
        logpoint.is_active = False
        logpoint.original.SetEnabled(True)
    return ""


def command(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    name, *arguments = json.loads(argument)
    result.Print("\x1d" + globals()[name](context, *arguments))


def __lldb_init_module(debugger: Any, _: object) -> None:
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.command haltpoint-hot")
