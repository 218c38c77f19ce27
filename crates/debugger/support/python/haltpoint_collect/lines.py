"""Samples expressions before a line runs. Record: H, site, thread, values."""

from __future__ import annotations

import sys

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    Hit = Callable[[FrameType], None]
    # For each traced line of a piece of code: what to do there, and the offsets at which not to.
    Places = dict[int, tuple[Hit, set[int]]]


def sampler(index: int, site: dict[str, Any]) -> Hit:
    readers = wire.readers(site)
    tests, rest = readers[: site["tests"]], readers[site["tests"] :]
    head, guards, halts = f"H{wire.FIELD}{index}", site["guards"], site["halts"]
    send, thread_label = wire.send, wire.thread_label

    def hit(frame: FrameType) -> None:
        if wire.secret_looks:
            wire.send_secrets(frame)
        outer, inner = frame.f_globals, frame.f_locals
        fields = [head, thread_label()]
        for read in tests:
            fields.append(read(outer, inner))
        if not guards or "True" in fields:
            for read in rest:
                fields.append(read(outer, inner))
        send(fields)
        if halts and fields[2] == "True":
            wire.halt()

    return hit


def line_starts(code: CodeType) -> list[tuple[int, int | None]]:
    if hasattr(code, "co_lines"):
        return [(start, line) for start, _, line in code.co_lines()]
    import dis

    return list(dis.findlinestarts(code))


def returns_to(code: CodeType, first: int, last: int) -> set[int]:
    """Python comes back to the first line of a long statement to finish it, and that is no second hit."""
    returns, inside = set(), False
    for offset, line in line_starts(code):
        if line == first and inside:
            returns.add(offset)
        if line is not None and not first < line <= last:
            inside = line == first or inside and last == sys.maxsize
    return returns


def matcher(spec: dict[str, Any]) -> Callable[[CodeType], Places]:
    by_file: dict[str, list[tuple[Any, Hit]]] = {}
    for index, site in enumerate(spec["sites"]):
        by_file.setdefault(site["file"], []).append((site, sampler(index, site)))

    def places_of(code: CodeType) -> Places:
        places = {}
        for site, hit in by_file.get(wire.real_path(code.co_filename), ()):
            line, last = site["line"], site["statementEnd"] or sys.maxsize
            # A comprehension or lambda on the line is part of that one hit.
            is_part = code.co_firstlineno == line and code.co_name[0] == "<" and code.co_name != "<module>"
            if not is_part and any(own == line for _, own in line_starts(code)):
                places[line] = hit, returns_to(code, line, last) if last > line else set()
        return places

    return places_of


def hits_at(places: Places) -> dict[int, Hit]:
    def skipping(hit: Hit, returns: set[int]) -> Hit:
        return lambda frame: None if frame.f_lasti in returns else hit(frame)

    return {line: skipping(hit, returns) if returns else hit for line, (hit, returns) in places.items()}


def start(spec: dict[str, Any]) -> None:
    places_of = matcher(spec)
    if wire.monitoring:
        monitor(lambda code: hits_at(places_of(code)), {site["line"] for site in spec["sites"] if site["isLoop"]})
        return
    from . import probes
    from .bytecode import Rewrite

    def with_probes(code: CodeType) -> CodeType:
        places = places_of(code)
        if not places:
            return code
        rewrite, made = Rewrite(code), {line: probes.probe(hit) for line, (hit, _) in places.items()}
        rewrite.at_lines(lambda line, offset: made[line] if line in made and offset not in places[line][1] else None)
        return rewrite.finish()

    probes.start(spec, with_probes, lambda code: tracer(hits_at(places_of(code))), on_entry=False)


def tracer(hits: dict[int, Hit]) -> Any:
    def on_event(frame: FrameType, event: str, arg: Any) -> Any:
        if frame.f_lineno in hits and event == "line":
            hits[frame.f_lineno](frame)
        return on_event

    return on_event if hits else None


def monitor(hits_of: Callable[[CodeType], dict[int, Hit]], loops: set[int]) -> None:
    events, disable, get_frame = wire.monitoring.events, wire.monitoring.DISABLE, sys._getframe
    # By identity, since hashing code is slow. Holding the code keeps its id its own.
    known: dict[int, dict[int, Hit]] = {}
    kept = []

    def on_start(code: CodeType, offset: int) -> Any:
        hits = hits_of(code)
        if hits:
            known[id(code)] = hits
            kept.append(code)
            wire.monitoring.set_local_events(wire.TOOL, code, events.LINE | (events.JUMP if loops & set(hits) else 0))
        return disable

    def on_line(code: CodeType, line: int) -> Any:
        hit = known[id(code)].get(line)
        return hit(get_frame(1)) if hit else disable

    def on_jump(code: CodeType, source: int, target: int) -> Any:
        """A loop on one line goes round without a line event."""
        lines = {line for start, end, line in code.co_lines() if start <= source < end or start <= target < end}
        line = lines.pop()
        is_round = target < source and not lines and line in loops and line in known[id(code)]
        return known[id(code)][line](get_frame(1)) if is_round and line else disable

    wire.monitor({events.PY_START: on_start, events.LINE: on_line, events.JUMP: on_jump}, events.PY_START)
