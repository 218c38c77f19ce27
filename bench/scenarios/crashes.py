"""From nothing to the failing function, line and bad variable."""

from __future__ import annotations

import re
from collections.abc import Iterator

from haltpoint import Haltpoint
from lab import Contestant
from peers import Qwen, QwenDiagnosis
from report import AtMost, Beats, Sample, Table
from wire import Failure

from scenarios.field import Field, expect, ready, rows, timed

# The category, the bad variable, and the ways in which debuggers spell its value.
CRASHES = {
    "Python": ("uncaught-exception", "name", r"""(['"])zed\1"""),
    "C": ("null-dereference", "user", r"0x0+|NULL|nullptr|<null>"),
}


def crash(field: Field) -> Iterator[Table]:
    def measure(contestant: Contestant, _warm_up: bool) -> Sample:
        category, name, spellings = CRASHES[contestant.program.language]
        with ready(contestant) as server:
            found, sample = timed(server, contestant.crash)
        expect("function", found.function, "age_of")
        expect("line", found.line, contestant.line)
        if not re.fullmatch(spellings, found.values.get(name, "")):
            raise Failure(f"wrong {name}: {found.values.get(name)!r}, expected {spellings}")
        if isinstance(contestant, Haltpoint):
            expect("category", found.category, category)
        return sample

    for program in field.lab.crash:
        contestants = field.everyone(program)
        if Qwen.name in field.names and not program.is_python and field.wants("C"):
            contestants.append(QwenDiagnosis(field.lab, program, "lldb-dap"))
        factor, size = (5, 2_000) if program.is_python else (2, 1_000)
        yield Table(
            f"A crash to its function, line and bad variable, {program.language}",
            rows(contestants, measure),
            [Beats("ms", factor), AtMost("calls", 1), AtMost("bytes", size)],
        )
