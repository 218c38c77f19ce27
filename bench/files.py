"""The file tools, against ripgrep and the official Node filesystem server."""

from __future__ import annotations

import random
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import install
from lab import LOGS, Lab
from report import Beats, Near, Row, Sample, Table
from wire import Failure, Mcp

FOLDERS, FILES, LINES = 200, 100, 250
CALLS = 200
WORDS = ["let", "const", "return", "value", "index", "buffer", "request", "handle", "result", "state", "token", "key"]
# Each pattern, and whether it is a regular expression.
SEARCHES = {"a rare word": ("rare_marker", False), "a common pattern": (r"handle\(\w+, 7\d\)", True)}


def tables(lab: Lab) -> Iterator[Table]:
    root = lab.scratch / "files"
    tree = plant_tree(root / "tree")
    ours = partial(serve, lab, "haltpoint", [lab.binary, "serve", "--tools", "workspace", "--root", root])
    node = partial(serve, lab, "filesystem", ["node", install.FILESYSTEM_SERVER, root])

    for title, (pattern, is_regex) in SEARCHES.items():
        command: list[str | Path] = [install.RIPGREP, "-n", *([] if is_regex else ["-F"]), pattern, tree]
        total = lab.output(*command).count("\n")
        rows = [
            Row("haltpoint", True, partial(cached, lab, command, partial(search, ours, pattern, is_regex, total))),
            Row(
                f"ripgrep {lab.version(install.RIPGREP)}",
                False,
                partial(cached, lab, command, partial(ripgrep, lab, command)),
            ),
        ]
        yield Table(f"Searching {FOLDERS * FILES:,} files for {title}, {total:,} lines", rows, [Near("ms", 1.3, 0)])

    file, folder = tree / "m0/f0.js", tree / "m0"
    reads = [
        (f"Reading a file of {file.stat().st_size / 1000:.0f} KB", "read_file", file, file.read_text()),
        (f"Listing a folder of {FILES} files", "list_directory", folder, f"f{FILES - 1}.js"),
    ]
    for title, tool, path, expected in reads:
        rows = [
            Row("haltpoint", True, partial(repeat, ours, tool, path, expected)),
            Row(install.FILESYSTEM_PIN, False, partial(repeat, node, tool, path, expected)),
        ]
        yield Table(title, rows, [Beats("ms", 2)])

    rows = [
        Row(size, size == "2 GB", partial(repeat, ours, "read_logs", plant_log(root, megabytes), "the last line"))
        for size, megabytes in (("2 GB", 2000), ("2 MB", 2))
    ]
    yield Table("The last 100 lines of a log", rows, [Near("ms", 1.2, 0)])


def plant_tree(tree: Path) -> Path:
    pick = random.Random(1)
    lines = [
        "    {} {}_{} = {}({}, {});\n".format(*pick.choices(WORDS, k=5), pick.randrange(1000)) for _ in range(20_000)
    ]
    for number in range(FOLDERS * FILES):
        path = tree / f"m{number // FILES}/f{number % FILES}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(pick.choices(lines, k=LINES)) + ("rare_marker();\n" if number % 997 == 1 else ""))
    return tree


def plant_log(root: Path, megabytes: int) -> Path:
    path = root / f"{megabytes}.log"
    megabyte = "".join(f"INFO request {number:05} answered 200 in 12 ms".ljust(99) + "\n" for number in range(10_000))
    with path.open("w") as log:
        log.writelines([*[megabyte] * megabytes, "the last line\n"])
    return path


def serve(lab: Lab, name: str, argv: list[str | Path]) -> Mcp:
    env = lab.env | {"HALTPOINT_HOME": str(lab.scratch / "haltpoint")}
    server = Mcp(argv, lab.project, env, LOGS / f"{name}.log")
    server.handshake()
    return server


def cached(lab: Lab, command: list[str | Path], measure: Callable[[bool], Sample], warm_up: bool) -> Sample:
    """The system may drop the tree from its cache between rounds, and whoever came first would pay for that."""
    lab.output(*command)
    return measure(warm_up)


def search(start: Callable[[], Mcp], pattern: str, is_regex: bool, total: int, _warm_up: bool) -> Sample:
    with start() as server:
        text = server.call("search_files", pattern=pattern, regex=is_regex, path="tree")
    if not re.search(rf"\b{total} matching lines", text):
        raise Failure(f"ripgrep finds {total} lines, but: {text[-200:]}")
    return {"ms": server.seconds * 1000}


def ripgrep(lab: Lab, command: list[str | Path], _warm_up: bool) -> Sample:
    began = time.perf_counter()
    subprocess.run(command, env=lab.env, capture_output=True, check=True)
    return {"ms": (time.perf_counter() - began) * 1000}


def repeat(start: Callable[[], Mcp], tool: str, path: Path, expected: str, _warm_up: bool) -> Sample:
    times = []
    with start() as server:
        for _ in range(CALLS):
            before = server.seconds
            text = server.call(tool, path=str(path))
            times.append(server.seconds - before)
            if expected not in text:
                raise Failure(f"{tool} gave: {text[:200]}")
    return {"ms": median(times) * 1000}
