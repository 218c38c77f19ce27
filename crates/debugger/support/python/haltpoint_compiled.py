"""Keeps the compiled form of debugpy, and of the standard modules that it imports, in one file of haltpoint's own.

That spares the search for each module, and compiling it at every launch where Python may not cache it.
The file is an index, led by its size, and then each module's code.
"""

from __future__ import annotations

import io
import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SUPPORT = os.path.dirname(__file__)
# Environments come and go, so they share a few files. A prime spreads them evenly.
FILES = 13
MACHINERY: Any = sys.modules["_frozen_importlib"]


def find(name: str, folders: Any = None) -> Any:
    """The ordinary search."""
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return next(filter(None, (finder.find_spec(name, folders) for finder in finders)), None)


def stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def names_before(last: str) -> set[str]:
    """What the folders hold that are searched before this one."""
    folders = [folder or "." for folder in sys.path[: sys.path.index(last)] if folder != SUPPORT]
    return {name.partition(".")[0] for folder in folders if os.path.exists(folder) for name in os.listdir(folder)}


class Compiled:
    """Loads modules while it is entered, unless other threads run, as it takes no locks."""

    def __init__(self, package: str) -> None:
        self.package, self.standard = package, os.path.dirname(os.__file__)
        self.shadowed = names_before(self.standard)
        self.owner = (
            f"{package} {self.standard} {sys.version} {sys.flags.optimize} {sys._xoptions} {sys.pycache_prefix}"
        )
        number = int.from_bytes(os.fsencode(self.owner), "big") % FILES
        self.path = os.path.join(SUPPORT, "__pycache__", f"debugpy-{number}")
        # By module: source, ordinary cache, the source's stamp, how far from the file's end its code is, and the size.
        self.index: dict[str, tuple[str, str, object, int, int]] = {}
        self.fresh: dict[str, bytes] = {}
        self.file: Any = io.BytesIO()
        self.ordinary = MACHINERY._find_and_load

    def __enter__(self) -> None:
        try:
            self.file = io.FileIO(self.path)
            owner, index, size = marshal.loads(self.file.read(int(self.file.read(8))))
            if owner == self.owner and self.file.tell() + size == self.file.seek(0, os.SEEK_END):
                self.index = index
        except (OSError, EOFError, TypeError, ValueError):
            pass
        if len(sys._current_frames()) == 1:
            MACHINERY._find_and_load = self.load

    def __exit__(self, failure: object, *_: object) -> None:
        MACHINERY._find_and_load = self.ordinary
        with self.file:
            content = b"" if failure else self.packed() if self.fresh else None
        if content is not None:
            # It swaps the file in whole, and gives up quietly where it may not write.
            SourceFileLoader("", "").set_data(self.path, content)

    def code_of(self, name: str) -> bytes:
        if name in self.fresh:
            return self.fresh[name]
        start, size = self.index[name][-2:]
        self.file.seek(-start, os.SEEK_END)
        return bytes(self.file.read(size))

    def packed(self) -> bytes:
        index, parts, size = {}, [], 0
        for name, entry in self.index.items():
            parts.append(self.code_of(name))
            size += len(parts[-1])
            index[name] = *entry[:-2], size, len(parts[-1])
        head = marshal.dumps((self.owner, index, size))
        return b"".join([b"%8d" % len(head), head, *reversed(parts)])

    def load(self, name: str, import_: Any) -> Any:
        package, _, child = name.rpartition(".")
        if package and package not in sys.modules:
            import_(package)
        if name in sys.modules or not self.has(name, sys.modules.get(package)):
            return self.ordinary(name, import_)
        source, cached = self.index[name][:2]
        spec = ModuleSpec(name, SourceFileLoader(name, source), origin=source)
        spec.has_location, spec.cached = True, cached
        module = sys.modules[name] = type(sys)(name)
        if source.endswith(os.sep + "__init__.py"):
            module.__path__ = spec.submodule_search_locations = [os.path.dirname(source)]
        vars(module).update(__spec__=spec, __loader__=spec.loader, __package__=spec.parent, __file__=source)
        if sys.version_info < (3, 15):
            vars(module).update(__cached__=cached)
        try:
            exec(marshal.loads(self.code_of(name)), vars(module))  # noqa: S102
        except BaseException:
            sys.modules.pop(name, None)
            raise
        if package:
            setattr(sys.modules[package], child, sys.modules[name])
        return sys.modules[name]

    def has(self, name: str, package: Any) -> bool:
        """Whether the module is in the index, after bringing its entry up to date."""
        top, entry = name.partition(".")[0], self.index.get(name)
        # While the file is current, what it lacks is missing or is not for keeping.
        if top in self.shadowed or not entry and self.index and not self.fresh:
            return False
        if entry and stamp_of(entry[0]) == entry[2]:
            return True
        found = find(name, getattr(package, "__path__", []) if package else None)
        kept = self.package, SUPPORT, os.path.join(self.standard, top)
        if not found or type(found.loader) is not SourceFileLoader or not found.origin.startswith(kept):
            return False
        stamp, self.fresh[name] = stamp_of(found.origin), marshal.dumps(found.loader.get_code(name))
        self.index[name] = found.origin, found.cached, stamp, 0, 0
        return True
