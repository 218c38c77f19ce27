"""Puts off the imports and the classes that debugpy has for work that a session seldom or never asks of it.

Nothing stands in for a module in `sys.modules`, so the program gets only the real ones. What is put off is made when
it is first used, and a name that is not listed here brings the ordinary import at once.
"""

from __future__ import annotations

import builtins
import codecs
import os
import sys
from _thread import get_ident
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Each module, with the functions and classes that debugpy takes from it as it loads. What reports a stop does not
# belong here: by then the program may have used up its stack or its descriptors.
DEFERRED = {
    "code": "compile_command InteractiveInterpreter",
    "getpass": "",
    "http.server": "BaseHTTPRequestHandler",
    "importlib.metadata": "",
    "locale": "",
    "ntpath": "normcase",
    "pathlib": "Path",
    "pickle": "",
    "platform": "",
    "shutil": "",
    "signal": "",
    "subprocess": "",
    "typing": "",
    "urllib.parse": "quote quote_plus unquote_plus",
    "xmlrpc.client": "ServerProxy Marshaller Server",
    "xmlrpc.server": "SimpleXMLRPCServer",
    "pydevconsole": "",
    "_pydev_bundle._pydev_completer": "completions_to_xml extract_token_and_qualifier",
    "_pydev_bundle.fsnotify": "",
    "_pydev_bundle.pydev_console_utils": "DebugConsoleStdIn",
    "_pydevd_bundle.pydevd_concurrency_analyser.pydevd_concurrency_logger": (
        "ThreadingLogger AsyncioLogger send_concurrency_message cur_time"
    ),
    "_pydevd_bundle.pydevd_concurrency_analyser.pydevd_thread_wrappers": "wrap_threads",
    "_pydevd_bundle.pydevd_console": "",
    "_pydevd_bundle.pydevd_plugin_utils": "PluginManager",
    "_pydevd_bundle.pydevd_process_net_command": "process_net_command",
    "_pydevd_bundle.pydevd_reload": "",
    "_pydevd_bundle.pydevd_runpy": "",
    "_pydevd_frame_eval.vendored.bytecode": "cfg",
    "_pydevd_frame_eval.vendored.bytecode.instr": "_Variable Label",
    **({} if hasattr(sys, "monitoring") else {"_pydevd_sys_monitoring.pydevd_sys_monitoring": ""}),
}
# It has a class for each message of the protocol, and a session uses one in five.
SCHEMA = "_pydevd_bundle._debug_adapter.pydevd_schema"

# What will do in place of a module's names: for one importer, or for all of debugpy.
ANSWERS: dict[tuple[str, str], dict[str, Any]] = {
    # These are only written in annotations.
    ("typing", ""): {
        **dict.fromkeys(("Callable", "Dict", "Generator", "List", "Literal", "Optional", "Sequence", "Tuple"), list),
        "Union": list,
        "Any": object,
        "NoReturn": object,
        "Protocol": object,
        "TYPE_CHECKING": False,
    },
    # It asks, for pkgutil, whether a class is a union. Until `typing` is imported, the type tells.
    ("typing", "functools"): {"get_origin": type, "Union": None},
    ("platform", ""): {"python_implementation": lambda: "CPython", "machine": lambda: os.uname().machine}
    if sys.implementation.name == "cpython" and os.name == "posix"
    else {},
    # This one is for host names, and haltpoint's address is given as bytes.
    ("codecs", "_pydevd_bundle.pydevd_constants"): {"lookup": lambda name: name == "idna" or codecs.lookup(name)},
    # For the heading of a log that is off, it would run `uname` and search the interpreter's executable.
    ("platform", "debugpy.common.log"): dict.fromkeys(
        ("platform", "machine", "python_implementation", "python_version"), str
    ),
    # Only debugpy's command line makes one of these. Any other class fails here, which brings the ordinary way.
    ("dataclasses", "debugpy.public_api"): {
        "dataclass": lambda frozen: lambda kind: {"CliOptions": kind}[kind.__name__],
        "field": dict,
    },
}
# The only imports that need a look.
WATCHED = {*DEFERRED, *(name.rpartition(".")[0] for name in DEFERRED), *(name for name, _ in ANSWERS)}


class Later:
    """A function or a class that is made when first used."""

    def __init__(self, name: str, make: Callable[[], Any], exists: Callable[[], bool]) -> None:
        self.__name__, self._make, self._exists = name, make, exists

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._make()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._make(), name)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._make(),)

    def __instancecheck__(self, value: object) -> bool:
        return self._exists() and isinstance(value, self._make())

    def __eq__(self, other: object) -> bool:
        return other is self or self._exists() and other is self._make()

    def __hash__(self) -> int:
        return hash(self._make())


class LaterModule:
    def __init__(self, name: str, importer: str, folders: list[str]) -> None:
        self._name, self._importer, self._folders = name, importer, folders

    def __getattr__(self, name: str) -> Any:
        answers = ANSWERS.get((self._name, self._importer)) or ANSWERS.get((self._name, ""), {})
        if name in answers:
            return answers[name]
        if f"{self._name}.{name}" in DEFERRED:
            return LaterModule(f"{self._name}.{name}", self._importer, self._folders)
        if name in DEFERRED.get(self._name, "").split() and self._name not in sys.modules:
            return Later(name, lambda: getattr(self._real(), name), lambda: self._name in sys.modules)
        return getattr(self._real(), name)

    def _real(self) -> Any:
        """Searches where the import would have. By now the program's folder comes first, and may hold any name."""
        if self._name in sys.modules:
            return import_module(self._name)
        # Another thread may be going through the list, so it is swapped and not shifted.
        own, sys.path = sys.path, self._folders + sys.path
        try:
            return import_module(self._name)
        finally:
            own[:] = sys.path[len(self._folders) :]
            sys.path = own


class Deferring:
    """Has the import and class statements of this thread while it is entered."""

    def __enter__(self) -> None:
        self.thread: int | None = get_ident()
        self.ordinary_import, self.ordinary_class = builtins.__import__, builtins.__build_class__
        vars(builtins).update(__import__=self.on_import, __build_class__=self.on_class)

    def __exit__(self, *_: object) -> None:
        self.thread = None
        vars(builtins).update(__import__=self.ordinary_import, __build_class__=self.ordinary_class)

    def on_import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if name in WATCHED and globals and not level and get_ident() == self.thread:
            importer = globals.get("__name__", "")
            if is_deferred(name, importer):
                return LaterModule(name if fromlist else name.partition(".")[0], importer, sys.path[:])
            now = [child for child in fromlist or () if not is_deferred(f"{name}.{child}", importer)]
            if len(now) < len(fromlist or ()):
                self.ordinary_import(name, globals, locals, now)
                return LaterModule(name, importer, sys.path[:])
        return self.ordinary_import(name, globals, locals, fromlist, level)

    def on_class(self, body: Any, name: str, /, *bases: Any, **keywords: Any) -> Any:
        if body.__module__ != SCHEMA:
            return self.ordinary_class(body, name, *bases, **keywords)
        made: dict[str, type] = {}

        def make() -> type:
            if not made:
                # Of two threads that come at once, the first to finish wins.
                body.__globals__[name] = made.setdefault(name, self.ordinary_class(body, name, *bases, **keywords))
            return made[name]

        return Later(name, make, lambda: bool(made))


def is_deferred(name: str, importer: str) -> bool:
    if importer.lstrip("_").startswith(("pydev", "debugpy")):
        return (name, importer) in ANSWERS or name in DEFERRED and name not in sys.modules
    return (name, importer) in ANSWERS and name not in sys.modules
