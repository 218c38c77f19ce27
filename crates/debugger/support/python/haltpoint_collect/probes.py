"""Traces before Python 3.12 with no trace function, which would slow all code several times over.

An audit hook sees each module just before it runs, after any .pyc was written, and puts copies with probes in the place
of its traced functions. Wherever that might miss a hit, or show the program a copy's instructions, the originals come
back and a trace function takes over for the rest of the run. It ignores the copies, so no hit counts twice.
"""

from __future__ import annotations

import _thread
import os
import sys

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from .bytecode import Probe

    # Gives the code itself if it is not traced, and None if probes cannot cover it.
    Copier = Callable[[CodeType], "CodeType | None"]

# These read a function's code only for its names, flags and lines. Others may compile it, or send it elsewhere.
HARMLESS_READERS = {"inspect", "typing", "asyncio", "doctest", "unittest", "_pytest", "pluggy"}


class Probing(_thread._local):
    """What a probe itself runs is no hit, as under a trace function."""

    is_on = False


probing = Probing()


def probe(action: Callable[..., None]) -> Probe:
    """The action gets the traced frame, and the probe's argument if there is one."""
    get_frame, state, nothing = sys._getframe, probing, object()

    def call(value: object = nothing) -> None:
        if not state.is_on:
            try:
                state.is_on = True
                action(get_frame(1)) if value is nothing else action(get_frame(1), value)
            finally:
                state.is_on = False

    return call


CODE, FUNCTION = type(probe.__code__), type(probe)


def has_probes(code: CodeType) -> bool:
    return FUNCTION in map(type, code.co_consts)


def is_loaded(files: set[str]) -> bool:
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return any(os.path.samefile(path, file) for path in paths if path and os.path.exists(path) for file in files)


def trace_running_threads(tracer: Any) -> None:
    """Gives the others this thread's trace function, which only the C API can."""
    import ctypes
    from itertools import chain, repeat, takewhile

    def api(name: str, arguments: int, result: Any = ctypes.c_void_p) -> Any:
        return ctypes.PYFUNCTYPE(result, *[ctypes.c_void_p] * arguments)((name, ctypes.pythonapi))

    # A thread's state has its C trace function two words before the Python one.
    words = ctypes.cast(api("PyThreadState_Get", 0)(), ctypes.POINTER(ctypes.c_void_p))
    function = next(words[at - 2] for at in range(2, 20) if words[at] == id(tracer))
    states: list[int] = []
    first = map(api("PyInterpreterState_ThreadHead", 1), [api("PyInterpreterState_Get", 0)()])
    rest = takewhile(bool, map(api("PyThreadState_Next", 1), states))
    results = map(api("_PyEval_SetTrace", 3, ctypes.c_int), states, repeat(function), repeat(id(tracer)))
    # No Python code runs within this call, so no thread can end while its state is in hand.
    states.extend(chain(first, rest, filter(().__contains__, results)))


class Planter:
    def __init__(self, files: set[str], with_probes: Copier, tracer: Any) -> None:
        import _ctypes
        from _functools import partial  # type: ignore[import-not-found]

        self.files, self.with_probes, self.tracer = files, with_probes, tracer
        self.slot: Any = type("Slot", (_ctypes._SimpleCData,), {"_type_": "P"})
        self.keep = _ctypes.Py_INCREF
        # By id, since equal code may be of another file: each copy's original, and all code that is or holds a copy.
        self.originals: dict[int, CodeType] = {}
        self.changed: dict[int, CodeType] = {}
        self.swaps: list[tuple[CodeType, int, CodeType]] = []
        # As a probe, since it reads `__code__` itself.
        on_read = probe(self.on_read)
        handlers: dict[str, Callable[..., object]] = {
            "exec": self.on_exec,
            "function.__new__": self.on_function,
            "object.__setattr__": lambda owner, name, value: self.on_function(value if name == "__code__" else None),
            "object.__getattr__": lambda owner, name: name == "__code__" and on_read(owner),
            "marshal.dumps": lambda value, version: self.retreat() if id(value) in self.changed else None,
            # A compiled script runs with no `exec` event.
            "cpython.run_file": lambda path: self.retreat() if str(path).endswith(".pyc") else None,
        }

        def on_event(event: str, args: tuple[Any, ...]) -> None:
            # Each hit evaluates our own expressions, so those are let through at once.
            if event in handlers and not (
                event == "exec" and type(args[0]) is CODE and args[0].co_filename == "<trace>"
            ):
                handlers[event](*args)

        self.hook = partial(on_event)

    def is_traced(self, code: Any) -> bool:
        is_code = type(code) is CODE
        return is_code and code.co_filename[:1] != "<" and wire.real_path(code.co_filename) in self.files

    def put(self, holder: CodeType, index: int, code: CodeType) -> None:
        """A hook cannot replace the code that is about to run, so this changes its constants in place."""
        self.keep(code)
        self.slot.from_address(id(holder.co_consts) + tuple.__basicsize__ + index * tuple.__itemsize__).value = id(code)

    def plant(self, holder: CodeType) -> bool:
        """Says whether all within is covered."""
        for index, code in enumerate(holder.co_consts):
            if type(code) is not CODE:
                continue
            copy = code if has_probes(code) else self.with_probes(code)
            if copy is None or not self.plant(copy):
                return False
            if copy is not code:
                self.originals[id(copy)], self.changed[id(copy)] = code, copy
                self.swaps.append((holder, index, code))
                self.put(holder, index, copy)
            if id(copy) in self.changed:
                self.changed[id(holder)] = holder
        return True

    def on_exec(self, code: CodeType) -> None:
        if self.is_traced(code):
            try:
                is_covered = self.plant(code) if self.with_probes(code) is code else False
            except Exception:
                is_covered = False  # Instructions that no compiler wrote.
            if not is_covered:
                self.retreat()

    def on_function(self, code: Any, *rest: object) -> None:
        if self.is_traced(code):
            self.retreat()

    def on_read(self, handler: Any, function: Any) -> None:
        if id(function.__code__) in self.changed:
            reader = getattr(handler.f_back.f_back, "f_globals", {}).get("__name__")
            if str(reader).partition(".")[0] not in HARMLESS_READERS:
                self.retreat()

    def retreat(self) -> None:
        import gc

        wire.trace_all_threads(self.tracer)
        # An audit hook cannot be removed, but a partial can be made to call something else.
        self.hook.__setstate__((slice, (), None, None))
        if len(sys._current_frames()) > 1:
            trace_running_threads(self.tracer)
        for swap in self.swaps:
            self.put(*swap)
        for function in gc.get_objects() if self.originals else ():
            if type(function) is FUNCTION and id(function.__code__) in self.originals:
                function.__code__ = self.originals[id(function.__code__)]


def start(spec: dict[str, Any], with_probes: Copier, tracer_for: Callable[[CodeType], Any], on_entry: bool) -> None:
    files = {site["file"] for site in spec["sites"]}
    tracer = wire.dispatcher(files, lambda code: None if has_probes(code) else tracer_for(code), on_entry)
    # An audit hook slows a trace function, so none is added where one is sure to be needed.
    if (
        sys.implementation.name == "cpython"
        and sys.version_info >= (3, 9)
        and not any(site["needsTracer"] for site in spec["sites"])
    ):
        try:
            planter = Planter(files, with_probes, tracer)
            if not is_loaded(files):
                return sys.addaudithook(planter.hook)
        except (ImportError, OSError):
            pass
    wire.trace_all_threads(tracer)
