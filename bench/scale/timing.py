"""Runs each series of calls at two sizes and through each way in, and tables how its time grows."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from haltpoint import DEFAULT_ADAPTER, Haltpoint
from lab import LOGS, Lab
from report import AtMost, Row, Sample, Table
from transports import MODERN, environment, over_http
from wire import Failure, Mcp

from scale import workspace
from scale.ask import Ask
from scale.debugging import Calls
from scale.programs import DIALECTS, PYTHON, C, Dialect, Size

FACTOR = 10
# How many times as long a call may take, when its job grows with the input and when it does not.
LINEAR, FLAT = 12, 3
# Below this, a time is mostly noise.
FLOOR_MS = 1.0
REPEATS = 5
WAYS = ["stdio", "HTTP", "shell"]
TOOLSETS = "debug,manual,workspace,review"

Call = Callable[..., str]
# Writes the inputs of some factor into a folder, and gives the calls about them.
Plan = Callable[[Path, int], list[Ask]]


def ours(lab: Lab) -> Haltpoint:
    return Haltpoint(lab, lab.combo[0], DEFAULT_ADAPTER)


def options(lab: Lab, folder: Path) -> list[str | Path]:
    configuration = lab.scratch / "scale.json"
    configuration.write_text(json.dumps(workspace.CONFIGURATION))
    return ["--tools", TOOLSETS, "--root", folder, "--config", configuration]


def over_stdio(lab: Lab, folder: Path) -> Mcp:
    return Mcp([lab.binary, "serve", *options(lab, folder)], folder, environment(ours(lab)), LOGS / "haltpoint.log")


@contextmanager
def way_in(lab: Lab, way: str, folder: Path) -> Iterator[Call]:
    def command(tool: str, **arguments: object) -> str:
        argv: list[str | Path] = [lab.binary, "call", tool, "-"]
        done = subprocess.run(
            argv, input=json.dumps(arguments), cwd=folder, env=env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise Failure(f"{tool} failed: {done.stdout}{done.stderr}")
        return done.stdout

    env = environment(ours(lab))
    if way == "HTTP":
        with over_http(ours(lab), MODERN, *options(lab, folder)) as client:
            yield client.call
    else:
        with over_stdio(lab, folder) as server:
            server.handshake()
            yield server.call if way == "stdio" else command


def milliseconds(call: Call, ask: Ask) -> float:
    times = []
    for _ in range(REPEATS if ask.repeats else 1):
        start = time.perf_counter()
        reply = call(ask.tool, **ask.arguments)
        times.append((time.perf_counter() - start) * 1000)
        ask.check(reply)
    return median(times)


class Series:
    """Calls that depend on those before them, so all are measured when the first row asks."""

    def __init__(self, lab: Lab, title: str, plan: Plan) -> None:
        self.lab, self.title, self.plan = lab, title, plan
        with self.inputs(1) as (_, asks):
            self.asks = asks
        self.samples: dict[str, Sample] = {}
        self.failures: dict[str, str] = {}

    @contextmanager
    def inputs(self, factor: int) -> Iterator[tuple[Path, list[Ask]]]:
        with tempfile.TemporaryDirectory(dir=self.lab.scratch) as folder:
            yield Path(folder), self.plan(Path(folder), factor)

    def run(self) -> None:
        self.samples = {ask.label: {} for ask in self.asks}
        for way in WAYS:
            for factor in (1, FACTOR):
                with self.inputs(factor) as (folder, asks), way_in(self.lab, way, folder) as call:
                    for ask in asks:
                        try:
                            self.samples[ask.label][f"{way} ms, {factor}x"] = milliseconds(call, ask)
                        except Failure as failure:
                            self.failures.setdefault(ask.label, f"{way}, {factor}x: {failure}")

    def sample(self, label: str, _warm_up: bool) -> Sample:
        if not self.samples:
            self.run()
        if label in self.failures:
            raise Failure(self.failures[label])
        own = self.samples[label]
        pairs = ([max(own[f"{way} ms, {factor}x"], FLOOR_MS) for factor in (1, FACTOR)] for way in WAYS)
        return own | {"growth": median(large / small for small, large in pairs)}

    def tables(self) -> Iterator[Table]:
        for is_flat, job, limit in ((False, "grows", LINEAR), (True, "does not grow", FLAT)):
            labels = [ask.label for ask in self.asks if ask.is_flat == is_flat]
            rows = [Row(label, True, partial(self.sample, label)) for label in labels]
            yield Table(f"{self.title}, where the job {job}", rows, [AtMost("growth", limit)])


def debugging(lab: Lab, dialect: Dialect) -> Series:
    def plan(folder: Path, factor: int) -> list[Ask]:
        size = Size().times(factor)
        dialect.write(folder, size)
        if dialect.build:
            subprocess.run(dialect.build, cwd=folder, env=lab.env, check=True)
        calls = Calls(dialect, folder, size)
        return [*calls.session(), *calls.one_call(), *(calls.manual() if dialect in (PYTHON, C) else ())]

    return Series(lab, dialect.name, plan)


def coverage(lab: Lab, series: list[Series], _warm_up: bool) -> Sample:
    with over_stdio(lab, lab.project) as server:
        tools = {tool["name"] for tool in server.handshake()["tools"]}
    if missing := tools - {ask.tool for each in series for ask in each.asks}:
        raise Failure(f"no case for {', '.join(sorted(missing))}")
    return {"tools": len(tools), "calls": sum(len(each.asks) for each in series)}


def tables(lab: Lab, wants: Callable[[str], bool]) -> Iterator[Table]:
    series = [Series(lab, "Workspace and review", partial(workspace.plan, workspace.start_service()))]
    for dialect in (each for each in DIALECTS if wants(each.name)):
        if missing := [name for name in dialect.commands if not shutil.which(name, path=lab.env["PATH"])]:
            print(f"{dialect.name} is left out: no {' or '.join(missing)}; run scripts/test", file=sys.stderr)
        else:
            series.append(debugging(lab, dialect))
    for each in series:
        yield from each.tables()
    if wants(PYTHON.name) and wants(C.name):
        yield Table("Tools with a case", [Row("all", True, partial(coverage, lab, series))], [])
