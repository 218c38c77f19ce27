"""What the collector's modes share: the way out, expressions, and the test for a traced file.

A record is one line of fields: a kind, then what that kind carries. Each is written at once, so none is lost in a crash.
"""

from __future__ import annotations

import _thread
import os
import sys

from haltpoint_preview import failure, preview

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    Reader = Callable[[dict[str, Any], Any], str]

FIELD = "\x1f"
TOOL = 4
monitoring: Any = getattr(sys, "monitoring", None)

# A first sieve for names. haltpoint judges them.
SUSPECT = ("pass", "secret", "token", "key", "cred", "auth", "pw")
secret_looks = 20

_mailbox = -1
_write = os.write
_local = _thread._local()
_real_paths: dict[str, str] = {}


def connect(path: str) -> bool:
    global _mailbox
    if sys.platform == "win32":
        flags = os.O_BINARY
    else:
        # Opening fails at once, instead of waiting, when haltpoint has stopped reading.
        flags = os.O_NONBLOCK
    try:
        _mailbox = os.open(path, os.O_WRONLY | flags)
    except OSError:
        return False
    if sys.platform != "win32":
        os.set_blocking(_mailbox, True)
        os.register_at_fork(after_in_child=lambda: vars(_local).clear())
    send(["S", str(os.getpid())])
    __import__("atexit").register(send_last_secrets)
    return True


def send(fields: list[str]) -> None:
    try:
        data = (FIELD.join(fields) + "\n").encode("utf-8", "backslashreplace")
        while data:
            data = data[_write(_mailbox, data) :]
    except OSError:
        return


def send_secrets(frame: FrameType | None) -> None:
    """Tells of suspect variables up the stack, at the first few hits, so that their copies get masked too."""
    global secret_looks
    if secret_looks:
        secret_looks -= 1
        for _ in range(30):
            if frame:
                send_suspects(frame.f_locals)
                send_suspects(frame.f_globals)
                frame = frame.f_back


def send_last_secrets() -> None:
    """The same for the frames of an uncaught exception, whose text is in the output."""
    send_suspects(getattr(sys.modules.get("__main__"), "__dict__", {}))
    trace = getattr(sys, "last_traceback", None)
    while trace:
        send_suspects(trace.tb_frame.f_locals)
        trace = trace.tb_next


def send_suspects(variables: Any) -> None:
    for name, value in list(variables.items()):
        if type(value) in (str, bytes) and type(name) is str and any(part in name.lower() for part in SUSPECT):
            send(["K", name, preview(value)])


def thread_label() -> str:
    try:
        return _local.label  # type: ignore[no-any-return]
    except AttributeError:
        known = getattr(sys.modules.get("threading"), "_active", {}).get(_thread.get_ident())
        name = repr(known.name.split(" (")[0])[1:-1] if known else "MainThread"
        label = _local.label = f"{os.getpid()} {name}"
        return label


def halt() -> None:
    """Holds the program where it is until haltpoint ends it."""
    if sys.platform == "win32":
        __import__("time").sleep(86400)
    else:
        os.kill(os.getpid(), __import__("_signal").SIGSTOP)


def real_path(file: str) -> str:
    if file not in _real_paths:
        _real_paths[file] = os.path.realpath(file)
    return _real_paths[file]


def without_insertion(expression: str) -> Any:
    """Importing `ast` itself would take a quarter of a short run."""
    import _ast

    def parse(source: str) -> Any:
        return compile(source, "<trace>", "eval", _ast.PyCF_ONLY_AST)

    def guard(node: Any) -> Any:
        children = node if type(node) is list else vars(node).values() if isinstance(node, _ast.AST) else ()
        for child in children:
            guard(child)
        if type(node) is _ast.Subscript:
            peek = parse("__import__('haltpoint_preview').peek()").body
            peek.args, node.value = [node.value], peek
        return node

    return guard(parse(expression))


def reader(expression: str, is_test: bool = False, show: Callable[[Any], str] = preview) -> Reader:
    """Reads an expression from globals and locals. A failure is that one value's text."""
    try:
        source = f"not not ({expression}\n)" if is_test else expression.strip()
        code = compile(without_insertion(source) if "[" in source else source, "<trace>", "eval")
    except (SyntaxError, ValueError) as error:
        text = failure(error)
        return lambda outer, inner: text
    # A comprehension or lambda in the expression sees only globals.
    is_nested = any(type(constant) is type(code) for constant in code.co_consts)

    def read(outer: dict[str, Any], inner: Any) -> str:
        try:
            value = eval(code, {**outer, **inner}) if is_nested else eval(code, outer, inner)
            return show(value)
        except BaseException as error:
            return failure(error)

    name = source if source.isidentifier() and source.isascii() else None

    def read_local(outer: dict[str, Any], inner: Any) -> str:
        """Quicker than `eval`, which is also an audit event."""
        try:
            return show(inner[name]) if type(inner) is dict and name in inner else read(outer, inner)
        except BaseException as error:
            return failure(error)

    return read_local if name else read


def readers(site: dict[str, Any]) -> list[Reader]:
    return [reader(expression, index < site["tests"]) for index, expression in enumerate(site["expressions"])]


def trace_all_threads(tracer: Callable[[FrameType, str, Any], Any]) -> None:
    import threading

    threading.settrace(tracer)
    sys.settrace(tracer)


def monitor(callbacks: dict[int, Callable[..., Any]], everywhere: int) -> None:
    monitoring.use_tool_id(TOOL, "haltpoint")
    for event, callback in callbacks.items():
        monitoring.register_callback(TOOL, event, callback)
    monitoring.set_events(TOOL, everywhere)


def dispatcher(
    files: set[str], tracer_for: Callable[[CodeType], Any], on_entry: bool = False
) -> Callable[[FrameType, str, Any], Any]:
    """A global trace function, for Pythons without monitoring. It runs at every call, so it is one look-up."""
    # By identity, since hashing code is slow. Holding the code keeps its id its own.
    tracers: dict[int, Any] = {}
    kept = []

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        try:
            tracer = tracers[id(frame.f_code)]
        except KeyError:
            code = frame.f_code
            if code.co_filename[:1] == "<":
                return None
            kept.append(code)
            tracer = tracers[id(code)] = tracer_for(code) if real_path(code.co_filename) in files else None
        return tracer(frame, event, arg) if tracer and on_entry else tracer

    return on_call
