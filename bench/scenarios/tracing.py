"""What tracing costs: on a hot line, outside the traced code, and at its limits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from haltpoint import Haltpoint, Trace
from lab import Program, Rows
from report import AtMost, Beats, Row, Sample, Table
from stock import Stock
from wire import Failure

from scenarios.field import MB, Field, expect, ready, rows, timed

HOT_NAMES = ["i", "total"]
HOT_HITS = {"Python": 100_000, "C": 5_000, "JavaScript": 50_000}
HOT_FACTORS = {"Python": 50, "C": 5, "JavaScript": 50}
WARM_UP_HITS = 100


def hot_rows(hits: int) -> Rows:
    totals = accumulate((i % 7 for i in range(hits)), initial=0)
    return list(zip(range(hits), totals))


def expect_hot_trace(trace: Trace, hits: int) -> None:
    """A long trace may leave rows out, but not its ends, and none may be wrong."""
    expect("hit count", trace.hits, hits)
    wanted = hot_rows(hits)
    for number in {1, hits, *trace.rows}:
        expect(f"row {number}", trace.rows.get(number), wanted[number - 1])


def hot(field: Field) -> Iterator[Table]:
    def count(program: Program, warm_up: bool) -> int:
        return WARM_UP_HITS if warm_up else HOT_HITS[program.language]

    def measure_ours(ours: Haltpoint, warm_up: bool) -> Sample:
        hits = count(ours.program, warm_up)
        with ready(ours) as server:
            expect_hot_trace(ours.trace(server, HOT_NAMES, str(hits)), hits)
        return {"ms": server.seconds * 1000, "hits a second": hits / server.seconds}

    def measure_stock(stock: Stock, warm_up: bool) -> Sample:
        hits = count(stock.program, warm_up)
        seconds, found = stock.log(HOT_NAMES, [str(hits)])
        expect("hit count", len(found), hits)
        expect("rows", found, hot_rows(hits))
        return {"ms": seconds * 1000, "hits a second": hits / seconds}

    for program in field.lab.hot:
        entries = rows(field.ours(program), measure_ours)
        if Stock.name in field.names and field.wants(program.language):
            stock = Stock(field.lab, program)
            entries.append(Row(stock.label, False, partial(measure_stock, stock)))
        yield Table(
            f"{HOT_HITS[program.language]:,} hits on a hot line, {program.language}",
            entries,
            [Beats("ms", HOT_FACTORS[program.language])],
        )


def overhead(field: Field) -> Iterator[Table]:
    lab = field.lab

    def measure(ours: Haltpoint, venv: Path, workload: str, _warm_up: bool) -> Sample:
        output = lab.output(venv / "bin/python", ours.program.source, workload)
        plain, result = map(int, output.splitlines()[-1].split())
        with ready(ours, ours.serve(venv)) as server:
            trace = ours.trace(server, ["micros", "result"], workload)
        expect("rows", list(trace.rows), [1, 2])
        traced, traced_result = trace.rows[2]
        expect("result", traced_result, result)
        return {
            "plain ms": plain / 1000,
            "traced ms": traced / 1000,
            "slowdown": traced / plain,
        }

    for ours in field.ours(lab.workloads):
        for venv in map(lab.venv, field.interpreters):
            version = lab.version(venv / "bin/python")
            has_monitoring = tuple(map(int, version.split("."))) >= (3, 12)
            yield Table(
                f"Code outside the traced function, Python {version}",
                [Row(workload, True, partial(measure, ours, venv, workload)) for workload in ("mixed", "call-heavy")],
                [AtMost("slowdown", 1.2 if has_monitoring else 3)],
            )


def limits(field: Field) -> Iterator[Table]:
    def million_hits(ours: Haltpoint, warm_up: bool) -> Sample:
        hits = WARM_UP_HITS if warm_up else 1_000_000
        with ready(ours) as server:
            trace = ours.trace(server, HOT_NAMES, str(hits))
            peak = server.memory("VmHWM")
        expect_hot_trace(trace, hits)
        return {"ms": server.seconds * 1000, "peak MB": peak / MB}

    def function_trace(ours: Haltpoint, _warm_up: bool) -> Sample:
        with ready(ours) as server:
            text, sample = timed(server, partial(ours.trace_function, function="score"))
        facts = {
            "argument": r"5, ?3, ?0, ?4, ?2, ?0, ?6",
            "change of combo": r"\bcombo ?= ?1\b",
            "result": r"\b61\b(?! expected)",
        }
        for fact, pattern in facts.items():
            if not re.search(pattern, text):
                raise Failure(f"no {fact} in: {text}")
        return sample

    yield Table(
        "A million hits, Python",
        rows(field.ours(field.lab.hot[0]), million_hits),
        [AtMost("peak MB", 50)],
    )
    yield Table(
        "A function trace of the example, Python",
        rows(field.ours(field.lab.combo[0]), function_trace),
        [AtMost("bytes", 1_500)],
    )
