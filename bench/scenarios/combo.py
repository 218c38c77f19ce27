"""Starting a server, and launching, stepping, tabling and prompting on examples/combo."""

from __future__ import annotations

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from timeit import repeat

from haltpoint import Haltpoint
from lab import Contestant, Stop
from report import AtMost, Beats, Near, Sample, Table
from wire import Failure

from scenarios.field import MB, SETTLE_SECONDS, Field, expect, ready, rows, timed

COMBO_NAMES = ["points", "combo", "total"]
COMBO_ROWS = [
    (5, 1, 5),
    (3, 2, 11),
    (0, 2, 11),
    (4, 3, 23),
    (2, 4, 31),
    (0, 4, 31),
    (6, 5, 61),
]
# From the first hit to the second: the line reached, and {name: (old, new)}.
COMBO_STEPS: dict[str, list[tuple[str, dict[str, tuple[int, int]]]]] = {
    "Python": [
        ("for points in", {}),
        ("if points > 0", {"points": (5, 3)}),
        ("combo += 1", {}),
        ("total += points", {"combo": (1, 2)}),
        ("log.append(total)", {"total": (5, 11)}),
    ],
    "C": [
        ("for (int i", {}),
        ("int points =", {"i": (0, 1)}),
        ("if (points > 0)", {"points": (5, 3)}),
        ("combo++", {}),
        ("total += points", {"combo": (1, 2)}),
        ("log[i] = total", {"total": (5, 11)}),
    ],
}
LARGE_UNITS = 64


def combo_tables(
    field: Field,
    title: str,
    measure: Callable[[Contestant, bool], Sample],
    factors: dict[str, int],
    size: int,
) -> Iterator[Table]:
    for program in field.lab.combo:
        speed = Beats("ms", factors[program.language])
        yield Table(
            f"{title}, {program.language}",
            rows(field.everyone(program), measure),
            [speed, AtMost("calls", 1), AtMost("bytes", size)],
        )


def startup(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        with contestant.serve_default() as server:
            listing = server.handshake()
            seconds = time.perf_counter() - server.started
            tools = listing["tools"]
            if not tools or not all("inputSchema" in tool for tool in tools):
                raise Failure(f"not a list of tools: {listing}")
            time.sleep(SETTLE_SECONDS)
            compact = json.dumps(listing, separators=(",", ":"), ensure_ascii=False)
            return {
                "ms": seconds * 1000,
                "bytes": len(compact.encode()),
                "idle MB": server.memory("VmRSS") / MB,
            }

    yield Table(
        "Spawn to tools/list",
        rows(field.everyone(field.lab.combo[0]), measure),
        [Beats("ms", 25), AtMost("bytes", 10_000), Beats("idle MB", 4)],
    )


def expect_first_round(stop: Stop, contestant: Contestant) -> None:
    expect("line", stop.line, contestant.line)
    for name, value in zip(COMBO_NAMES, COMBO_ROWS[0]):
        expect(name, stop.values.get(name), str(value))


def launch(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        with ready(contestant) as server:
            stop, sample = timed(server, contestant.launch)
        expect_first_round(stop, contestant)
        return sample

    return combo_tables(field, "Launch to locals", measure, {"Python": 4, "C": 2}, 750)


def relaunch(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        with ready(contestant) as server:
            first, cold = timed(server, contestant.launch)
            _, between = timed(server, contestant.finish)
            second, warm = timed(server, contestant.launch)
        for stop in (first, second):
            expect_first_round(stop, contestant)
        return {"first ms": cold["ms"], "stop ms": between["ms"], "second ms": warm["ms"]}

    if field.wants("C"):
        program = field.lab.enlarged(next(each for each in field.lab.combo if not each.is_python), LARGE_UNITS)
        yield Table(
            f"A second launch to locals, in an executable of {program.executable.stat().st_size / MB:.0f} MB",
            rows(field.everyone(program), measure),
            [Beats("second ms", 5)],
        )


def step(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        program, samples = contestant.program, []
        with ready(contestant) as server:
            contestant.launch(server)
            for text, changes in COMBO_STEPS[program.language]:
                stop, sample = timed(server, contestant.step)
                samples.append(sample)
                for name, (old, new) in changes.items():
                    expect(name, stop.values.get(name), str(new))
                    # A C variable that is declared inside the loop is a new one in each round.
                    if isinstance(contestant, Haltpoint) and (name, program.language) != ("points", "C"):
                        expect(f"old {name}", stop.previous.get(name), str(old))
                expect("line", stop.line, program.line_of(text))
        return {
            "ms": median(sample["ms"] for sample in samples),
            "calls": max(sample["calls"] for sample in samples),
            "bytes": max(sample["bytes"] for sample in samples),
        }

    title = "A step with what changed"
    return combo_tables(field, title, measure, {"Python": 20, "C": 2}, 500)


def table(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        ask = partial(contestant.table, names=COMBO_NAMES, count=len(COMBO_ROWS))
        with ready(contestant) as server:
            found, sample = timed(server, ask)
        expect("rows", found, COMBO_ROWS)
        return sample

    title = "The seven-round table"
    return combo_tables(field, title, measure, {"Python": 10, "C": 2}, 400)


def hook(field: Field) -> Iterator[Table]:
    def median_ms(run: Callable[[], object]) -> float:
        return median(repeat(run, number=1, repeat=21)) * 1000

    def cost(ours: Haltpoint) -> Sample:
        ms, floor = median_ms(ours.prompt_hook), median_ms(lambda: subprocess.check_output(["true"]))
        return {"ms": ms, "times `true`": ms / floor, "bytes": len(ours.prompt_hook().encode())}

    def idle(ours: Haltpoint, _warm_up: bool) -> Sample:
        with ready(ours):
            expect("context", ours.prompt_hook(), "")
            return cost(ours)

    def paused(ours: Haltpoint, _warm_up: bool) -> Sample:
        with ready(ours) as server:
            ours.launch(server)
            context = ours.prompt_hook()
            if f"{ours.program.source.name}:{ours.line}" not in context or "total = 5" not in context:
                raise Failure(f"not the snapshot: {context}")
            return cost(ours)

    goals: list[Beats | Near | AtMost] = [AtMost("ms", 15)]
    yield Table("The prompt hook, nothing paused", rows(field.ours(field.lab.combo[0]), idle), goals)
    for program in field.lab.combo:
        yield Table(f"The prompt hook, {program.language} paused", rows(field.ours(program), paused), goals)
