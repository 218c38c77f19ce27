"""Benchmarks haltpoint against other MCP debuggers and the stock debug adapters.

Needs Linux, Python 3.11+, gcc, lldb-dap, gdb 14+, unshare, ip, and Node 22 or
micromamba; for Java, JDK 21 or micromamba. Debuggers and runtimes come from
target/tools/bin, then PATH. A language whose runtime is missing is left out.

Method

  Pinned peers are installed in target/bench. The measurement then runs in private
  PID and network namespaces with a scratch HOME, because mcp-debugger kills
  processes that it takes for its own orphans and lldb may call a symbol server.

  After one unmeasured round, every round runs each contestant once per table, in
  an order that rotates. Figures are medians; times compare only within one run.
  Each measurement gets a fresh server over stdio. Except in `startup`, the clock
  covers only the tool calls, and bytes are the text of their replies. Everyone
  gets the same interpreter and the same `gcc -g -O0` executable.

  Peers use the fewest calls that give the answer, with optional output turned off,
  and their debuggers' default settings less the symbol server. dap-mcp starts its
  adapter with the server, so that cost counts in its `startup` and not its
  `launch`. mcp-debugger debugs C with the CodeLLDB that it bundles.

  Every answer is checked. A wrong one fails its row and makes the exit status 1;
  a missed goal is only reported. Transcripts are left in target/bench/logs.

Scenarios

  startup   spawn to tools/list, the size of that list, the server's own idle RSS
  launch    from nothing to the locals at a breakpoint in examples/combo
  relaunch  launch, stop and launch again on one server, with examples/combo.c linked into 64
            copies of a unit of C++. Needs g++
  step      a step and its effect, once round the loop: median time, largest reply
  languages a launch to locals, then the median of eleven steps, against mcp-debugger:
            JavaScript, Go, Ruby and Java. It has no adapter for PHP or Dart. Go and Java
            are built beforehand, for both.
  protocol  the same steps against a bare client of CDP, JDWP, DBGp, dlv dap, rdbg or
            Dart's adapter, which also reads the line and the locals (contestant `stock`)
  table     points, combo and total for each of the seven rounds
  crash     from nothing to the failing function, line and bad variable of programs/crash
  hot       hits a second on one line, launch included, against stock logpoints
  overhead  self-timed Python code outside the traced function, against a plain run
  files     search_files against ripgrep, both on a warm cache, ripgrep's start included;
            read_file and list_directory against the Node filesystem server, and read_logs
            on 2 GB against 2 MB, each the median of 200 calls. Needs 2.3 GB of scratch space.
  sql       what query_db adds to a driver; peak RSS on ten million rows. Needs PostgreSQL and MariaDB
  limits    peak RSS over a million hits; the size of a function trace
  redactor  processor time on its worst texts at two sizes, start-up included
  transport what HTTP adds to a call over stdio; a whole shell command to a running server
  scale     every tool over stdio, over HTTP and from a shell, on a usual input and on one ten times
            as large in every way at once. Measured once, whatever --rounds says. It fails if a tool
            has no case.
  hook      spawn to exit of `hook prompt`, median of 21, against spawning `true`
  panel     a click to the painted view of a long trace and diff. Needs what scripts/test installs
  dap       what `haltpoint dap` adds to an editor's request, against gdb and lldb-dap themselves
  vscode    a step with its values in code-server, against a bare step and stack request from
            an extension in the same session. Needs what scripts/test installs.
  load      32 debug sessions at once; 2,000 in a row; and for each debugger, launched and
            attached, kills and cancellations at seeded points, after which nothing may be left
            and an attached program must run on. Run once, whatever --rounds says.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

import install
import report
from haltpoint import Haltpoint
from lab import Lab
from languages import LANGUAGES
from peers import DapMcp, McpDebugger, Qwen
from scenarios import SCENARIOS
from scenarios.field import Field
from stock import Stock
from wire import Failure

CONTESTANTS = [Haltpoint.name, McpDebugger.name, Qwen.name, DapMcp.name, Stock.name]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--binary",
        type=Path,
        default=install.REPOSITORY / "target/release/haltpoint",
        metavar="PATH",
        help="default: target/release/haltpoint",
    )
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument(
        "--only",
        action="append",
        choices=SCENARIOS,
        metavar="SCENARIO",
        help="repeatable; default: all",
    )
    parser.add_argument(
        "--contestants",
        type=lambda names: names.split(","),
        default=CONTESTANTS,
        metavar="NAME,...",
        help=f"default: {','.join(CONTESTANTS)}",
    )
    parser.add_argument(
        "--language",
        action="append",
        default=[],
        choices=["python", "c", *(language.name.lower() for language in LANGUAGES)],
        help="repeatable; default: all",
    )
    parser.add_argument(
        "--python",
        action="append",
        metavar="PATH",
        help="an interpreter for `overhead`; repeatable; default: this one",
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.contestants) - set(CONTESTANTS):
        parser.error(f"unknown contestants: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if Haltpoint.name in options.contestants and not options.binary.is_file():
        parser.error(f"{options.binary} is missing; run `cargo build --release`")
    if options.isolated and os.getppid() != 1:
        parser.error("--isolated is only for the run inside the namespaces")
    return options


def restart_isolated() -> NoReturn:
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    # The trailing `exit` keeps the shell as process 1, where it reaps orphans.
    init = ["sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && "$@"; exit', "sh"]
    os.execvp("unshare", [*unshare, *init, sys.executable, "-B", *sys.argv, "--isolated"])


def measure(tables: list[report.Table], rounds: int) -> None:
    for number in range(rounds + 1):
        progress = f"round {number} of {rounds}" if number else "warm-up"
        for table in tables:
            print(f"{progress}: {table.title}", file=sys.stderr)
            turn = number % len(table.rows)
            for row in table.rows[turn:] + table.rows[:turn]:
                if row.failure:
                    continue
                try:
                    sample = row.measure(number == 0)
                except (Failure, OSError, ValueError, LookupError) as error:
                    row.failure = f"{type(error).__name__}: {error}"
                    print(f"FAILED {row.label}: {row.failure:.2000}", file=sys.stderr)
                    continue
                if number:
                    row.samples.append(sample)


def main() -> int:
    options = parse_options()
    if not options.isolated:
        install.debugpy()
        if {McpDebugger.name, Qwen.name, Stock.name} & set(options.contestants):
            install.npm_peers()
        wants_java = "languages" in (options.only or SCENARIOS) and "java" in (options.language or ["java"])
        if wants_java and McpDebugger.name in options.contestants:
            install.jdk()
        if DapMcp.name in options.contestants:
            install.dap_mcp()
        if "files" in (options.only or SCENARIOS):
            install.file_peers()
        if "sql" in (options.only or SCENARIOS):
            install.drivers()
        restart_isolated()

    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        lab = Lab(Path(scratch), options.binary.resolve())
        field = Field(lab, options.contestants, options.python or [sys.executable], options.language)
        tables = [table for name in options.only or SCENARIOS for table in SCENARIOS[name](field) if table.rows]
        measure(tables, options.rounds)
        print(f"Rounds: {options.rounds}. {lab.describe()}.")
    for table in tables:
        print(f"\n{report.render(table)}")
    return int(any(row.failure for table in tables for row in table.rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
