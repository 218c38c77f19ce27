"""Who takes part in a run, and the steps that every measurement shares."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from haltpoint import DEFAULT_ADAPTER, Haltpoint
from lab import Contestant, Lab, Program
from languages import LANGUAGES, Language
from peers import DapMcp, McpDebugger, Qwen
from report import Row, Sample
from wire import Failure, Mcp

T = TypeVar("T")
C = TypeVar("C", bound=Contestant)

MB = 1e6
# Lets a server finish whatever it does in the background after tools/list.
SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Field:
    """Who takes part in this run."""

    lab: Lab
    names: list[str]
    interpreters: list[str]
    # The lower-case names of the languages to measure, or none for all.
    languages: list[str]

    def wants(self, language: str) -> bool:
        return not self.languages or language.lower() in self.languages

    def ladders(self) -> Iterator[tuple[Language, Program]]:
        for language in (each for each in LANGUAGES if self.wants(each.name)):
            if missing := language.missing(self.lab):
                print(f"{language.name} is left out: no {' or '.join(missing)}; run scripts/test", file=sys.stderr)
            else:
                yield language, language.program(self.lab)

    def ours(self, program: Program) -> list[Haltpoint]:
        if Haltpoint.name not in self.names or not self.wants(program.language):
            return []
        adapters = [DEFAULT_ADAPTER] + (["lldb-dap"] if program.language == "C" else [])
        return [Haltpoint(self.lab, program, adapter) for adapter in adapters]

    def everyone(self, program: Program) -> list[Contestant]:
        peers: list[tuple[type[Contestant], str]]
        if program.is_python:
            peers = [(McpDebugger, "debugpy"), (Qwen, "debugpy"), (DapMcp, "debugpy")]
        elif program.language != "C":
            peers = [(McpDebugger, program.peer_language)] if program.peer_language else []
        else:
            peers = [
                (McpDebugger, "CodeLLDB"),
                (Qwen, "gdb"),
                (Qwen, "lldb-dap"),
                (DapMcp, "lldb-dap"),
            ]
        chosen = [
            (peer, adapter) for peer, adapter in peers if peer.name in self.names and self.wants(program.language)
        ]
        return [
            *self.ours(program),
            *(peer(self.lab, program, adapter) for peer, adapter in chosen),
        ]


def rows(contestants: list[C], measure: Callable[[C, bool], Sample]) -> list[Row]:
    return [Row(each.label, isinstance(each, Haltpoint), partial(measure, each)) for each in contestants]


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failure(f"wrong {what}: {found!r:.300}, expected {wanted!r:.300}")


@contextmanager
def ready(contestant: Contestant, started: Mcp | None = None) -> Iterator[Mcp]:
    with started or contestant.serve() as server:
        server.handshake()
        time.sleep(SETTLE_SECONDS)
        yield server
        contestant.finish(server)


def timed(server: Mcp, ask: Callable[[Mcp], T]) -> tuple[T, Sample]:
    """The answer, and what its calls cost. Parsing the replies is off the clock."""
    seconds, calls, size = server.seconds, server.calls, server.reply_bytes
    answer = ask(server)
    return answer, {
        "ms": (server.seconds - seconds) * 1000,
        "calls": server.calls - calls,
        "bytes": server.reply_bytes - size,
    }
