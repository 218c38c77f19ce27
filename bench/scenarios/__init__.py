"""The scenarios by name. Each one's module says what is asked, what the right answer is, and the goals."""

from __future__ import annotations

from collections.abc import Iterator

from databases import tables as database_tables
from editors import tables as editor_tables
from files import tables as file_tables
from haltpoint import Haltpoint
from load import tables as load_tables
from panel import tables as panel_tables
from redactor import tables as redactor_tables
from report import Table
from scale.timing import tables as scale_tables
from transports import tables as transport_tables
from vscode import tables as vscode_tables

from scenarios.combo import hook, launch, relaunch, startup, step, table
from scenarios.crashes import crash
from scenarios.field import Field
from scenarios.ladders import languages, protocol
from scenarios.tracing import hot, limits, overhead


def files(field: Field) -> Iterator[Table]:
    return file_tables(field.lab) if Haltpoint.name in field.names else iter(())


def sql(field: Field) -> Iterator[Table]:
    return database_tables(field.lab) if Haltpoint.name in field.names else iter(())


def transport(field: Field) -> Iterator[Table]:
    return transport_tables(field.ours(field.lab.combo[0]))


def scale(field: Field) -> Iterator[Table]:
    return scale_tables(field.lab, field.wants) if Haltpoint.name in field.names else iter(())


def redactor(field: Field) -> Iterator[Table]:
    return redactor_tables(field.ours(field.lab.combo[0]))


def panel(field: Field) -> Iterator[Table]:
    return panel_tables(field.ours(field.lab.combo[0]))


def dap(field: Field) -> Iterator[Table]:
    native = next(program for program in field.lab.combo if not program.is_python)
    return editor_tables(field.lab, native) if Haltpoint.name in field.names else iter(())


def vscode(field: Field) -> Iterator[Table]:
    return vscode_tables(field.ours(field.lab.combo[0]))


def load(field: Field) -> Iterator[Table]:
    return load_tables(field.lab) if Haltpoint.name in field.names else iter(())


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        startup,
        launch,
        relaunch,
        step,
        languages,
        protocol,
        table,
        crash,
        hot,
        overhead,
        files,
        limits,
        redactor,
        sql,
        transport,
        scale,
        hook,
        panel,
        dap,
        vscode,
        load,
    )
}
