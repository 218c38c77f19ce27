"""Stepping down each language's ladder, against a peer and against the raw protocol."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from statistics import median

from haltpoint import Haltpoint
from lab import Contestant, Program, Stop
from languages import STEP, Language, totals
from peers import McpDebugger
from report import Beats, Near, Row, Sample, Table
from stock import Stock

from scenarios.field import Field, expect, ready, rows, timed


def expect_rung(stop: Stop, program: Program, rung: int) -> None:
    expect("line", stop.line, program.line + rung)
    expect("locals", (stop.values.get("step"), stop.values.get("total")), (str(STEP), str(totals()[rung])))


def descend(contestant: Contestant, _warm_up: bool) -> Sample:
    """Launches to the top of the ladder and steps down it."""
    steps = []
    with ready(contestant) as server:
        stop, launched = timed(server, contestant.launch)
        expect_rung(stop, contestant.program, 0)
        for rung in range(1, len(totals())):
            stop, sample = timed(server, contestant.step)
            expect_rung(stop, contestant.program, rung)
            steps.append(sample["ms"])
    return {"launch ms": launched["ms"], "step ms": median(steps)}


def languages(field: Field) -> Iterator[Table]:
    for language, program in field.ladders():
        launch_factor, step_factor = language.factors
        alone = "" if language.peer_name else f" ({McpDebugger.name} has no adapter for it)"
        yield Table(
            f"Launch to locals and a step with locals, {language.name}{alone}",
            rows(field.everyone(program), descend),
            [Beats("launch ms", launch_factor), Beats("step ms", step_factor)] if language.peer_name else [],
        )


def protocol(field: Field) -> Iterator[Table]:
    def measure_ours(ours: Haltpoint, warm_up: bool) -> Sample:
        return {"ms": descend(ours, warm_up)["step ms"]}

    def measure_raw(language: Language, program: Program, _warm_up: bool) -> Sample:
        seconds = []
        with closing(language.step_raw(field.lab, program)) as stops:
            for rung in range(len(totals())):
                start = time.perf_counter()
                stop = next(stops)
                seconds.append(time.perf_counter() - start)
                expect_rung(stop, program, rung)
        return {"ms": median(seconds[1:]) * 1000}

    for language, program in field.ladders():
        entries = rows(field.ours(program), measure_ours)
        if Stock.name in field.names:
            entries.append(Row(language.protocol, False, partial(measure_raw, language, program)))
        yield Table(f"A step with locals against the raw protocol, {language.name}", entries, [Near("ms", 3, 5)])
