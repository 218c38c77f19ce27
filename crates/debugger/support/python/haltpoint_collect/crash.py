"""Reports the first uncaught exception with its stack, then reads the values that haltpoint asks for."""

from __future__ import annotations

import _thread
import atexit
import builtins
import faulthandler
import os
import sys

from haltpoint_preview import preview

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any


def text(message: object) -> str:
    try:
        return " ".join(str(message)[:4000].split())
    except Exception:
        return ""


def stack_of(error: BaseException) -> list[TracebackType]:
    """Outermost first."""
    stack, trace = [], error.__traceback__
    while trace:
        stack.append(trace)
        trace = trace.tb_next
    return stack


def file_of(entry: TracebackType) -> str:
    """Code that was compiled from text has a name such as `<template>`, which is no path."""
    name = entry.tb_frame.f_code.co_filename
    return name if name.startswith("<") else wire.real_path(name)


def report_cause(error: BaseException) -> None:
    first = error
    for _ in range(20):
        first = first.__cause__ or first
    for entry in stack_of(first)[-200:] if first is not error else ():
        wire.send_suspects(entry.tb_frame.f_locals)
        path = file_of(entry)
        wire.send(["C", f"{type(first).__name__}: {text(first)}", path, str(entry.tb_lineno)])


def report(error: BaseException, questions: str) -> None:
    stack = stack_of(error)
    while isinstance(error, getattr(builtins, "BaseExceptionGroup", ())):
        members: Any = getattr(error, "exceptions", None)
        if len(members) > 1:
            wire.send(["N", f"It is the first of {len(members)} in an exception group."])
        error = members[0]
        stack += stack_of(error)
    stack.reverse()
    wire.send(["X", type(error).__name__, text(error)])
    report_cause(error)
    if stack:
        wire.send_secrets(stack[0].tb_frame)
    for entry in stack[:200]:
        code = entry.tb_frame.f_code
        wire.send(["F", code.co_name, file_of(entry), str(entry.tb_lineno)])
    with open(questions, encoding="utf-8") as asked:
        wire.send(["?", str(len(stack))])
        while len(question := asked.readline()[:-1].split(wire.FIELD)) > 1:
            frame = stack[int(question[0])].tb_frame
            for expression in question[1:]:
                wire.send(["V", question[0], expression, wire.reader(expression)(frame.f_globals, frame.f_locals)])
            for name, value in list(frame.f_locals.items())[:200]:
                if not name.startswith("__") and not callable(value) and type(value) is not type(sys):
                    wire.send(["V", question[0], name, preview(value)])
    wire.send(["D"])
    wire.halt()


def start(spec: dict[str, Any]) -> None:
    # A child's failure is for its parent to deal with.
    del os.environ["HALTPOINT_COLLECT"]
    pid, first = os.getpid(), _thread.allocate_lock()

    def on_failure(error: BaseException | None) -> None:
        if error is not None and os.getpid() == pid and not isinstance(error, SystemExit):
            with first:
                report(error, spec["questions"])

    def chain(owner: Any, name: str, error_of: Any) -> None:
        usual = getattr(owner, name)

        def hook(*args: Any) -> None:
            on_failure(error_of(*args))
            usual(*args)

        setattr(owner, name, hook)

    chain(sys, "excepthook", lambda kind, error, trace: error)
    # threading takes its hook from here when it is imported.
    threading = sys.modules.get("threading")
    chain(threading or _thread, "excepthook" if threading else "_excepthook", lambda args: args.exc_value)
    # The program may put a hook of its own in the place of ours.
    atexit.register(lambda: on_failure(getattr(sys, "last_value", None)))
    faulthandler.enable(wire._mailbox, all_threads=False)
