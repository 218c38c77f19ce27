"""Has gdb show each value as one bounded line.

gdb's DAP gives a struct an empty value and walks a whole container to count it. One printer in front of the
library's printers reads only what fits. `haltpoint-show [EXPRESSION, DEPTH, START]` evaluates the same way.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import gdb
import haltpoint_gdb_captures as captures
import haltpoint_gdb_memo as memo

ROOM = 400
DETAIL_ROOM = 5000
DEPTH = 4
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
OPAQUE = (gdb.TYPE_CODE_FUNC, gdb.TYPE_CODE_VOID)
RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
HISTORY = r"(?<![\w$])\$\$?\d*(?![\w$])"
LITERAL = r"""\"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
OPTIMISED_OUT = "<optimized out>"

library_printers: list[Any] = []
follows_pointers = True
# Expressions that gdb itself cannot read, each with what gives its text.
remembered: dict[str, Callable[[], str]] = {}


def use_libstdcxx() -> None:
    import glob
    import warnings

    sys.path.extend(glob.glob("/usr/share/gcc*/python"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from libstdcxx.v6 import register_libstdcxx_printers

        register_libstdcxx_printers(None)
    library_printers.extend(printer for printer in gdb.pretty_printers if printer is not lookup)
    gdb.pretty_printers[:] = [lookup]


def use_rust(folder: str) -> None:
    sys.path.append(folder)
    import gdb_lookup

    space = gdb.current_progspace()
    gdb_lookup.register_printers(space)
    library_printers.extend(space.pretty_printers)
    space.pretty_printers[:] = []


def library_printer(value: gdb.Value) -> Any:
    return next(filter(None, (find(value) for find in library_printers)), None)


def short_name(name: str) -> str:
    while re.search(r"<[^<>]*>", name):
        name = re.sub(r"<[^<>]*>", "", name)
    return re.sub(r"\w+::", "", name).strip()


def stated_size(printer: Any) -> int | None:
    size = re.search(r"(?:size=|length |with )(-?\d+)", str(printer.to_string()))
    return int(size[1]) if size else None


def pointer_to(value: gdb.Value) -> gdb.Value:
    """A Rust enum's value has the type of its variant, so its own is looked up."""
    if value.type.code in RECORDS and value.type.name and gdb.current_language() == "rust":
        with contextlib.suppress(gdb.error):
            # The functions of a type are in a namespace of the same name.
            if (own := gdb.lookup_type(value.type.name)).code in RECORDS:
                return value.address.cast(own.pointer())
    return value.address


def entries(printer: Any, start: int = 0) -> Iterable[tuple[Any, Any]]:
    """The printer's children from `start`, with a map's alternating keys and values paired up."""
    values = (value for _, value in printer.children())
    if hint_of(printer) == "map":
        return itertools.islice(zip(values, values), start, None)
    size = stated_size(printer)
    if start > 1000 and size and re.match(r"Vec\(|&|std::vector of", str(printer.to_string())):
        first = pointer_to(next(values))  # Contiguous, so there is no need to walk there.
        return ((index, first[index]) for index in range(start, size))
    return itertools.islice(printer.children(), start, None)


def hint_of(printer: Any) -> str | None:
    return printer.display_hint() if hasattr(printer, "display_hint") else None


def join(items: Iterable[tuple[Any, Any]], named: bool, size: int | None, room: int, depth: int, start: int) -> str:
    parts = ["…"] if start else []
    for name, item in items:
        if room <= 0 or depth <= 0:
            parts.append(f"… {size} items" if size else "…")
            break
        text = read(item, room * 2 // 3, depth - 1)
        if named and text[-6:-4] == "'\\" and text[0] in "-0123456789":
            text = text.partition(" ")[0]  # A byte that is no character.
        parts.append(f"{read(name, room, 1)}: {text}" if named else text)
        room -= len(parts[-1]) + 2
        if text.startswith("<error") and not named:
            break
    return ", ".join(parts)


def read_string(text: Any, room: int, start: int) -> str:
    if not isinstance(text, (str, gdb.Value)) and text.length < 0:
        return "<error: not a valid string>"
    if isinstance(text, (str, gdb.Value)) or text.length == 0:
        return json.dumps(text[:room], ensure_ascii=False) if isinstance(text, str) else '""'
    width = text.type.strip_typedefs().target().sizeof
    count = max(0, min(text.length - start, max(room, 200)))
    memory = gdb.selected_inferior().read_memory(text.address + start * width, count * width) if count else b""
    head = bytes(memory).decode({2: "utf-16", 4: "utf-32"}.get(width, "utf-8"), "replace")
    size = f"… {text.length} chars" if start + count < text.length else ""
    return ("…" if start else "") + json.dumps(head, ensure_ascii=False) + size


def read_printer(printer: Any, room: int, depth: int, start: int) -> str:
    label, hint = printer.to_string(), hint_of(printer)
    if isinstance(label, gdb.Value):
        return read(label, room, depth, start)
    if hint == "string":
        return read_string(label, room, start)
    if not hasattr(printer, "children"):
        return str(label)
    size = stated_size(printer)
    if size is not None and not 0 <= size < 1 << 40:
        return "<error: not a valid container>"
    name = re.sub(r" containing| ?\(.*\)", "", short_name(str(label or "")))
    children = entries(printer, start)
    if name in ("Rc", "Arc", "RefCell"):
        children = itertools.islice(children, 1)
    elif name.endswith("_ptr"):
        children = ((key, item.dereference() if int(item) else item) for key, item in children)
    text = join(children, hint == "map", size, room, depth, start)
    if hint == "map":
        return "{" + text + "}"
    if hint == "array" or size is not None or str(label).startswith("std::__cxx11::list"):
        return f"[{text}]"
    return f"{name}({text})" if text else name


def fetch(value: gdb.Value, size: int) -> None:
    """One read or one error, and not one for each field."""
    if size <= 4096 and memo.content(int(value.address), size):
        value.fetch_lazy()
    else:
        gdb.selected_inferior().read_memory(value.address, 1)


def is_lost(value: gdb.Value) -> bool:
    """gdb says that a struct is optimised out when any part of it is."""
    kind = value.type.strip_typedefs()
    fields = [field for field in kind.fields() if hasattr(field, "bitpos")] if kind.code in RECORDS else []
    return value.is_optimized_out and kind.code != gdb.TYPE_CODE_ARRAY and all(is_lost(value[part]) for part in fields)


def read_record(value: gdb.Value, kind: gdb.Type, room: int, depth: int, start: int) -> str:
    if value.is_lazy and value.address is not None and kind.sizeof:
        fetch(value, kind.sizeof)
    fields = [field for field in kind.fields() if not field.artificial and hasattr(field, "bitpos")]
    is_rust = gdb.current_language() == "rust"
    if is_rust and len(fields) == 1 and str(fields[0].type.name) == f"{kind.name}::{fields[0].name}":
        return read(value[fields[0]], room, depth, start)  # the live variant of an enum
    if [field.name for field in fields] == ["_M_elems"]:
        return read(value[fields[0]], room, depth, start)  # std::array
    name = short_name(kind.name or "") if is_rust and not str(kind.name).startswith("(") else ""
    named = not (is_rust and fields and fields[0].name == "__0")
    text = join(((field.name or "", value[field]) for field in fields[start:]), named, None, room, depth, start)
    if OPTIMISED_OUT in text and is_lost(value):
        return OPTIMISED_OUT
    if not named:
        return f"{name}({text})"
    return f"{name} {{{text}}}".strip() if text or not name else name


def is_synthetic(value: gdb.Value) -> bool:
    """Whether it is a pointer of which the compiler kept only the target."""
    if value.type.strip_typedefs().code != gdb.TYPE_CODE_PTR or value.is_optimized_out or int(value):
        return False
    return bool(value.format_string(raw=True) == "<synthetic pointer>")


def read_synthetic(value: gdb.Value, target: gdb.Type, room: int, depth: int, start: int) -> str:
    if target.code in OPAQUE or depth <= 0:
        return "pointer to …"
    if target.name != "char":
        return f"pointer to {read(value.dereference(), room, depth - 1, start)}"
    text = bytearray()
    with contextlib.suppress(gdb.error):
        while len(text) < max(room, 200):
            text.append(int(value[start + len(text)]) & 0xFF)
            if not text[-1]:
                return f"pointer to {read_string(text[:-1].decode(errors='replace'), len(text), 0)}"
    return f"pointer to {read_string(text.decode(errors='replace'), len(text), 0) + '…' if text else OPTIMISED_OUT}"


def read_pointer(value: gdb.Value, kind: gdb.Type, room: int, depth: int, start: int) -> str:
    target = kind.target().strip_typedefs().unqualified()
    if not int(value) and is_synthetic(value):
        return read_synthetic(value, target, room, depth, start)
    if target.name == "char" and gdb.current_language() != "rust":
        first = value + start
        text = memo.observe(lambda: first.format_string(raw=True, symbols=False, max_elements=max(room, 200)))
        return re.sub(r"^(0x\w+) <error: Cannot access.*", r"\1 (unreadable)", text)
    address = str(value.format_string(raw=True))
    # gdb shows a Rust reference as a raw pointer, and it is the value that counts.
    if gdb.current_language() == "rust" and int(value) and depth > 0 and target.code not in OPAQUE and target.sizeof:
        text = read(value.dereference(), room, depth - (target.code == gdb.TYPE_CODE_PTR), start)
        return address if "<error: Cannot access" in text[:40] else text
    if int(value) == 0 or depth < 2 or target.code not in RECORDS or target.sizeof == 0 or not follows_pointers:
        return address
    make = functools.partial(read, value.dereference(), room, depth - 1, start)
    is_plain = gdb.current_language() == "c" and not library_printers
    text = memo.recall(int(value), target, (room, depth, start), make) if is_plain else make()
    return f"{address} {'(unreadable)' if text.startswith('<error: Cannot access') else text}"


def enumerator(value: gdb.Value, kind: gdb.Type) -> str:
    """Without the namespaces and classes around its type."""
    text, name = str(value.format_string(raw=True)), kind.name or ""
    return text.replace(name.rpartition("::")[0] + "::", "") if "::" in name else text


def read(value: Any, room: int, depth: int, start: int = 0) -> str:
    if not isinstance(value, gdb.Value):
        return str(value).lower() if isinstance(value, bool) else str(value)
    try:
        kind = value.type.strip_typedefs()
        if kind.code in REFERENCES:
            return read(value.referenced_value(), room, depth, start)
        printer = library_printer(value) if kind.code in RECORDS else None
        if printer:
            return read_printer(printer, room, depth, start)
        if kind.code in RECORDS:
            return read_record(value, kind, room, depth, start)
        if kind.code == gdb.TYPE_CODE_PTR and not value.is_optimized_out:
            return read_pointer(value, kind, room, depth, start)
        if kind.code == gdb.TYPE_CODE_ENUM:
            return enumerator(value, kind)
        if kind.code != gdb.TYPE_CODE_ARRAY:
            return str(value.format_string(raw=True))
        size = kind.range()[1] + 1
        if kind.target().unqualified().name == "char" and gdb.current_language() != "rust":
            text = value if size < 60000 and not start else value[start].address
            return str(text.format_string(raw=True, address=False, symbols=False, max_elements=max(room, 200)))
        return f"[{join(((index, value[index]) for index in range(start, size)), False, size, room, depth, start)}]"
    except Exception as error:
        return OPTIMISED_OUT if "optimized out" in str(error) else f"<error: {error}>"


class Line:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        return read(self.value, ROOM, DEPTH)


def lookup(value: gdb.Value) -> Line | None:
    own = (*RECORDS, *REFERENCES, gdb.TYPE_CODE_ARRAY, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ENUM)
    return Line(value) if value.type.strip_typedefs().code in own else None


def evaluate(expression: str) -> gdb.Value:
    """Like gdb, but indexes and measures containers, whose methods are often inlined away."""
    try:
        return gdb.parse_and_eval(expression)
    except gdb.error as error:
        from haltpoint_gdb_expr import evaluate_in_parts

        return evaluate_in_parts(expression, error)


class Show(gdb.Command):  # type: ignore[misc]
    def invoke(self, argument: str, from_tty: bool) -> None:
        expression, depth, start = json.loads(argument)
        try:
            value = remembered[expression]() if expression in remembered else evaluate(expression)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        gdb.write(read(value, DETAIL_ROOM, depth, start) if depth else read(value, ROOM, DEPTH))


def open_core(program: str, core: str) -> None:
    """The core goes by descriptor, since each version of gdb quotes its path in another way."""
    gdb.execute(f"file {json.dumps(program, ensure_ascii=False)}")
    gdb.execute(f"core-file /proc/self/fd/{os.open(core, os.O_RDONLY)}")
    # Older versions take a core's threads for running ones.
    vars(sys.modules["gdb.dap.events"])["inferior_running"] = False


def forget_values(event: object) -> None:
    """gdb's DAP keeps the variables that it has listed until the program runs, whatever is assigned meanwhile."""
    for module, cache in (("gdb.dap.scopes", "frame_to_scope"), ("gdb.dap.globalvars", "_id_to_scope")):
        getattr(sys.modules.get(module), cache, {}).clear()


def local_symbol(name: str, frame: gdb.Frame) -> gdb.Symbol | None:
    """The local variable of this name, which is found five times sooner than an expression is parsed."""
    try:
        symbol, is_member = gdb.lookup_symbol(name, frame.block()) if name.isidentifier() else (None, False)
    except RuntimeError:
        return None  # This frame has no symbols.
    if not symbol or is_member or not symbol.needs_frame:
        return None
    # Inside a lambda, gdb would read an outer local that was not captured from the lambda's own frame.
    block = frame.block()
    while not block.function and block.superblock and all(own.name != name for own in block):
        block = block.superblock
    if all(own.name != name for own in block):
        raise gdb.error(f'No symbol "{name}" in this function.')
    return symbol


def local_reader(symbol: gdb.Symbol, frame: gdb.Frame) -> Callable[[Any], gdb.Value]:
    return captures.reader(symbol, frame) or symbol.value


def listed_value(item: Any, frame: Any) -> tuple[str, gdb.Value]:
    """Stands in for what gdb's DAP reads a scope's variable with."""
    (name, value), symbol = read_listed(item, frame), item.symbol()
    whole = captures.reader(symbol, frame.inferior_frame())
    try:
        return name, whole(frame.inferior_frame()) if whole else value
    except gdb.error as error:
        return name, gdb.Value(f"<error: {error}>")


def with_captures(expression: str, frame: gdb.Frame) -> str:
    for name in captures.wide_captures(frame):
        uses = list(re.finditer(rf"(?<![\w$:])(?<![^.]\.){name}\b", unquoted(expression)))
        symbol = local_symbol(name, frame) if uses else None
        if symbol and (whole := captures.reader(symbol, frame)):
            gdb.set_convenience_variable(f"_haltpoint_{name}", whole(frame).address)
            for use in reversed(uses):
                expression = f"{expression[: use.start()]}(*$_haltpoint_{name}){expression[use.end() :]}"
    return expression


def unquoted(text: str) -> str:
    return re.sub(LITERAL, lambda found: "_" * len(found[0]), text)


def parse_and_eval(expression: str, *args: Any, **kwargs: Any) -> gdb.Value:
    if expression == "$_gthread":
        return gdb.Value(gdb.selected_thread().global_num)
    if expression == "$_exitsignal" and all(gdb.convenience_variable(n) is None for n in ("_exitcode", "_exitsignal")):
        return gdb.Value(-1)  # It never started, which gdb reports as exit code 0.
    if expression == "$_tid":
        return gdb.Value(gdb.selected_thread().ptid[1])
    if "$" in expression and re.search(HISTORY, unquoted(expression)):
        raise gdb.error("gdb's value history is not available.")  # It cannot be emptied between runs.
    if args or kwargs or not (expression.isidentifier() or expression in ("$pc", "$sp")):
        if gdb.selected_thread() and not kwargs.get("global_context"):
            from haltpoint_gdb_synthetic import guarded

            expression = with_captures(guarded(expression), gdb.selected_frame())
        return parse_in_full(expression, *args, **kwargs)
    frame = gdb.selected_frame()
    if expression.startswith("$"):
        return frame.read_register(expression[1:])
    symbol = local_symbol(expression, frame)
    return local_reader(symbol, frame)(frame) if symbol else parse_in_full(expression)


gc.freeze()
gc.enable()
parse_in_full, gdb.parse_and_eval = gdb.parse_and_eval, parse_and_eval
scopes = vars(sys.modules["gdb.dap.scopes"])
read_listed: Any = scopes.get("symbol_value")
scopes["symbol_value"] = listed_value
gdb.pretty_printers[:] = [lookup]
vars(gdb)["_execute_unwinders"] = lambda frame: None  # There is none to look for, at each frame.
gdb.events.memory_changed.connect(forget_values)
gdb.events.register_changed.connect(forget_values)
Show("haltpoint-show", gdb.COMMAND_DATA)
try:
    if "HALTPOINT_RUST_PRINTERS" in os.environ:
        use_rust(os.environ["HALTPOINT_RUST_PRINTERS"])
    if "HALTPOINT_LIBSTDCXX" in os.environ:
        use_libstdcxx()
except ImportError:
    pass  # Without the library's printers, its types show their raw fields.
