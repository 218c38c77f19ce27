"""Finds a change in the part of a value that its preview leaves out, by keeping a serialised copy."""

from __future__ import annotations

import marshal
import time

from haltpoint_preview import fields_of, preview

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CHILDREN = 2000
MAX_DEPTH = 8
# Copies cost time at every line, and a trace that times out shows less than one that misses such a change.
seconds_left = 3.0


def children(value: Any) -> dict[str, Any]:
    if issubclass(type(value), dict):
        return {f"[{preview(key)}]": item for key, item in dict.items(value)}
    if type(value) in (list, tuple):
        return {f"[{index}]": item for index, item in enumerate(value)}
    is_plain = type(value).__module__ != "builtins"
    return {f".{name}": item for name, item in fields_of(value).items()} if is_plain else {}


def freeze(value: Any, seen: set[int], depth: int = MAX_DEPTH) -> Any:
    try:
        return marshal.dumps(value, 2)
    except ValueError:
        if not depth or id(value) in seen or len(seen) > MAX_CHILDREN:
            return None
        seen.add(id(value))
        return {path: freeze(item, seen, depth - 1) for path, item in children(value).items()}


def difference(old: Any, new: Any, is_frozen: bool = True) -> tuple[str, str, str]:
    """The path to the first place where two unequal values differ, and what each has there."""
    if is_frozen and type(old) is bytes and type(new) is bytes:
        return difference(marshal.loads(old), marshal.loads(new), False)
    if not is_frozen and type(old) is type(new) and type(old) in (str, bytes):
        at = next((at for at, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), min(len(old), len(new)))
        return f"[{at}:{at + 40}]", preview(old[at : at + 40]), preview(new[at : at + 40])
    olds, news = (side if type(side) is dict else {} for side in (old, new)) if is_frozen else map(children, (old, new))
    for path in news:
        if path in olds and olds[path] != news[path]:
            rest, before, after = difference(olds[path], news[path], is_frozen)
            return path + rest, before, after
    return ("", "…", "… (changed inside)") if is_frozen else ("", preview(old), preview(new))


class Copy:
    def __init__(self) -> None:
        self.frozen: Any = None

    def update(self, value: Any, text: str) -> tuple[str, str, str] | None:
        """What differs from the last value, where `text` is a preview that was cut."""
        global seconds_left
        old, self.frozen = self.frozen, None
        if "…" not in text or seconds_left < 0:
            return None
        started = time.perf_counter()
        try:
            self.frozen = freeze(value, set())
            return difference(old, self.frozen) if old is not None and old != self.frozen else None
        except Exception:
            return None  # Another thread changed it meanwhile.
        finally:
            seconds_left -= time.perf_counter() - started
            if seconds_left < 0:
                wire.send(["N", "Copying long values took too long, so later only their shown part was compared."])
