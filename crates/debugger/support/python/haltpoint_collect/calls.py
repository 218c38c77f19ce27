"""Follows each call of some functions, line by line.

Records, where `changes` is names and values in turn:
  C site thread tests...      a call is about to be admitted or passed over
  B call site thread depth changes
  L call line changes         before a line runs
  P call                      its lines are passed over
  Y, R or X call value changes   a yield, a return, an exception
"""

from __future__ import annotations

import _thread
import itertools
import os
import sys
import time

from haltpoint_preview import preview

from . import wire
from .deep import MAX_PARTS, Copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

MAX_LOCALS = 100
RESUMABLE = 0x20 | 0x80 | 0x200  # generators and coroutines
GENERATOR = 0x20
OUT_OF_TIME = "To end in time, late calls were not followed line by line. Pick calls with `when`, or raise timeoutMs."

numbers = itertools.count()
active: dict[int, Call] = {}
nesting = _thread._local()
# A program may replace time's functions.
clock = time.perf_counter


class Allowance:
    """What is left to spend, so that nothing is read that no reply will show."""

    calls = seconds_for_lines = float("inf")


class Call:
    def __init__(self, readers: list[tuple[str, wire.Reader]]) -> None:
        self.name = f"{os.getpid()}.{next(numbers)}"
        self.readers = readers
        self.values: dict[str, str] = {}
        self.copies: dict[str, Copy] = {}
        self.error: BaseException | None = None
        self.has_lines = Allowance.seconds_for_lines > 0

    def changes(self, frame: FrameType) -> list[str]:
        inner = frame.f_locals
        if len(inner) > MAX_LOCALS:
            wire.send(["N", f"Only the first {MAX_LOCALS} variables were followed. Name others in `show`."])
        fields: list[str] = []
        now = [(name, preview(value)) for name, value in itertools.islice(inner.items(), MAX_LOCALS) if name[0] != "@"]
        for name, text in now + [(name, read(frame.f_globals, inner)) for name, read in self.readers]:
            hidden = []
            if "…" in text:
                hidden = self.copies.setdefault(name, Copy()).update(inner.get(name, frame.f_globals.get(name)), text)
            if self.values.get(name) != text:
                self.values[name] = text
                fields += (name, text)
            else:
                for path, _, now_there in hidden[:MAX_PARTS]:
                    fields += (name + path, now_there)
                if len(hidden) > MAX_PARTS:
                    fields += (f"more of {name}", "…")
        return fields


def nest(by: int) -> int:
    depth: int = getattr(nesting, "depth", 0)
    nesting.depth = depth + by
    return depth


class Site:
    def __init__(self, index: int, site: dict[str, Any]) -> None:
        self.index, self.spec = str(index), site
        readers = wire.readers(site)
        self.tests = readers[: site["tests"]]
        self.shown = list(zip(site["expressions"], readers))[site["tests"] :]

    def is_code(self, code: CodeType) -> bool:
        site = self.spec
        return bool(
            code.co_name == site["function"]
            and site["firstLine"] <= code.co_firstlineno <= site["line"]
            and wire.real_path(code.co_filename) == site["file"]
        )

    def begin(self, frame: FrameType) -> None:
        wire.send_secrets(frame)
        thread = wire.thread_label()
        results = [test(frame.f_globals, frame.f_locals) for test in self.tests]
        wire.send(["C", self.index, thread, *results])
        halts = self.spec["halts"] and results[0] == "True"
        if halts or (Allowance.calls > 0 and (not self.spec["guards"] or "True" in results)):
            Allowance.calls -= 1
            call = active[id(frame)] = Call(self.shown)
            wire.send(["B", call.name, self.index, thread, str(nest(1)), *call.changes(frame)])
            if not call.has_lines:
                wire.send(["P", call.name])
                wire.send(["N", OUT_OF_TIME])
        if halts:
            wire.halt()


def on_line(frame: FrameType) -> None:
    call = active.get(id(frame))
    if not call:
        return
    call.error = None
    if call.has_lines:
        began = clock()
        wire.send(["L", call.name, str(frame.f_lineno), *call.changes(frame)])
        Allowance.seconds_for_lines -= clock() - began


def on_resume(frame: FrameType) -> None:
    if id(frame) in active:
        nest(1)


def on_leave(frame: FrameType, kind: str, value: object) -> None:
    call = active.get(id(frame)) if kind == "Y" else active.pop(id(frame), None)
    if call:
        nest(-1)
        # An await is a yield too, of the event loop's own business.
        if kind != "Y" or (call.has_lines and frame.f_code.co_flags & GENERATOR):
            wire.send([kind, call.name, preview(value), *(call.changes(frame) if call.has_lines else ())])


def start(spec: dict[str, Any]) -> None:
    sites = [Site(index, site) for index, site in enumerate(spec["sites"])]
    Allowance.calls = spec["limit"] or Allowance.calls
    Allowance.seconds_for_lines = spec["secondsForLines"] or Allowance.seconds_for_lines
    if wire.monitoring:
        monitor(sites)
    else:
        plant(spec, sites)


def plant(spec: dict[str, Any], sites: list[Site]) -> None:
    from .bytecode import Rewrite
    from .probes import probe, start

    def on_raise(frame: FrameType, error: object) -> None:
        on_leave(frame, "X", error if sys.version_info >= (3, 11) else sys.exc_info()[1])

    def with_probes(code: CodeType) -> CodeType | None:
        site = next((site for site in sites if site.is_code(code)), None)
        if not site:
            return code
        copy, at_line = Rewrite(code), probe(on_line)
        if code.co_flags & RESUMABLE or not copy.has_room_for_handler():
            return None
        copy.at_lines(lambda line, offset: at_line)
        copy.at_ends(probe(site.begin), probe(lambda frame, value: on_leave(frame, "R", value)), probe(on_raise))
        return copy.finish()

    start(spec, with_probes, lambda code: tracer(sites, code), on_entry=True)


def tracer(sites: list[Site], code: CodeType) -> Any:
    site = next((site for site in sites if site.is_code(code)), None)
    if not site:
        return None
    import opcode

    names = [opcode.opname[byte] for byte in code.co_code]
    first_resume = names.index("RESUME") if "RESUME" in names[::2] and code.co_flags & RESUMABLE else -1

    def on_event(frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            on_line(frame)
        elif event == "call":
            is_resumed = code.co_flags & RESUMABLE and frame.f_lasti > first_resume
            on_resume(frame) if is_resumed else site.begin(frame)
            return on_event if id(frame) in active else None
        elif event == "exception":
            active[id(frame)].error = arg[1]
            errors[id(frame)] = arg[1]
        elif names[frame.f_lasti] == "RETURN_VALUE":
            errors.pop(id(frame), None)
            on_leave(frame, "R", arg)
        elif "YIELD" in names[frame.f_lasti] + "".join(names[frame.f_lasti + 2 : frame.f_lasti + 3]) and (
            active[id(frame)].error is None or isinstance(active[id(frame)].error, StopIteration)
        ):
            on_leave(frame, "Y", arg)
        else:
            on_leave(frame, "X", errors.pop(id(frame), None))
        return on_event

    # The last exception in each frame, which a `finally` may run further lines after.
    errors: dict[int, BaseException] = {}
    return on_event


def monitor(sites: list[Site]) -> None:
    events, get_frame = wire.monitoring.events, sys._getframe
    known: dict[int, tuple[CodeType, Site]] = {}

    def on_start(code: CodeType, offset: int) -> Any:
        if id(code) not in known:
            site = next((site for site in sites if site.is_code(code)), None)
            if not site:
                return wire.monitoring.DISABLE
            known[id(code)] = code, site
            local = events.LINE | events.PY_RESUME | events.PY_YIELD | events.PY_RETURN
            wire.monitoring.set_local_events(wire.TOOL, code, local)
            wire.monitoring.set_events(wire.TOOL, events.PY_START | events.PY_UNWIND | events.PY_THROW)
        return known[id(code)][1].begin(get_frame(1))

    callbacks: dict[int, Any] = {
        events.PY_START: on_start,
        events.LINE: lambda code, line: on_line(get_frame(1)),
        events.PY_RESUME: lambda code, offset: on_resume(get_frame(1)),
        events.PY_THROW: lambda code, offset, error: on_resume(get_frame(1)) if id(code) in known else None,
        events.PY_YIELD: lambda code, offset, value: on_leave(get_frame(1), "Y", value),
        events.PY_RETURN: lambda code, offset, value: on_leave(get_frame(1), "R", value),
        events.PY_UNWIND: lambda code, offset, error: on_leave(get_frame(1), "X", error) if id(code) in known else None,
    }
    wire.monitor(callbacks, events.PY_START)
