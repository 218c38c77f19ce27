"""Mends the Rust toolchain's lldb formatters: they read a string whole, misread an enum behind a reference, and
show a `None` of `Option<String>` as `Some("")`.

For that last one: lldb names each variant after the low 32 bits of its tag, and the formatter compares that with all 64. A tag kept in
the capacity of a `Vec` or `String` is 2^63 and up, so it never matches, while a capacity of 0 wrongly does.
"""

from __future__ import annotations

import json
from typing import Any

import lldb
import lldb_lookup
import lldb_providers

ROOM = 1000


def is_capacity(kind: Any, offset: int) -> bool:
    """Whether the field at this offset of a type is a capacity, in any variant."""
    if str(kind.GetName()).endswith(("::UsizeNoHighBit", "::raw_vec::Cap")):
        return offset == 0
    fields = (kind.GetFieldAtIndex(index) for index in range(kind.GetNumberOfFields()))
    return any(
        is_capacity(field.GetType(), offset - field.GetOffsetInBytes())
        for field in fields
        if 0 <= offset - field.GetOffsetInBytes() < field.GetType().GetByteSize()
    )


def live_variant(self: object, variants: Any) -> int:
    default, match = 0, None
    tagged = []
    for index in range(variants.GetNumChildren()):
        variant = variants.GetChildAtIndex(index)
        tag = variant.GetChildMemberWithName("$discr$")
        if tag.IsValid():
            tagged.append((index, variant, tag))
        else:
            default = index
    for index, variant, tag in tagged:
        value = tag.GetValueAsUnsigned()
        offset = variant.GetType().GetFieldAtIndex(0).GetOffsetInBytes()
        if len(tagged) < variants.GetNumChildren() and is_capacity(variants.GetChildAtIndex(default).GetType(), offset):
            value = value - (1 << 63)
        if variant.GetName() == f"$variant${value}":
            match = index
    return default if match is None else match


def text(value: Any, _: object) -> str:
    raw = value.GetNonSyntheticValue()
    while raw.GetType().IsPointerType():
        raw = raw.Dereference().GetNonSyntheticValue()
    pointer, size = raw.GetChildMemberWithName("data_ptr"), raw.GetChildMemberWithName("length")
    if not pointer.IsValid():
        vector = raw.GetChildMemberWithName("vec").GetNonSyntheticValue()
        pointer, size = first_pointer(vector), vector.GetChildMemberWithName("len")
    count, error = size.GetValueAsUnsigned(), lldb.SBError()
    head = raw.GetProcess().ReadMemory(pointer.GetValueAsUnsigned(), min(count, ROOM), error) if count else b""
    if head is None:
        return "<error: not a valid string>"
    return json.dumps(head.decode("utf-8", "replace"), ensure_ascii=False) + (
        f"… {count} chars" if count > ROOM else ""
    )


def first_pointer(value: Any) -> Any:
    if value.GetType().IsPointerType():
        return value
    children = (value.GetChildAtIndex(index).GetNonSyntheticValue() for index in range(value.GetNumChildren()))
    return next((pointer for pointer in map(first_pointer, children) if pointer is not None), None)


def is_enum(kind: Any, _: object) -> bool:
    kind = kind.GetPointeeType() if kind.IsPointerType() else kind
    return bool(kind.GetNumberOfFields() == 1 and kind.GetFieldAtIndex(0).GetName() == "$variants$")


def enum(value: Any, scope: object) -> str:
    value = value.Dereference() if value.GetType().IsPointerType() else value
    return str(lldb_providers.ClangEncodedEnumSummaryProvider(value, scope))


def __lldb_init_module(debugger: Any, _: object) -> None:
    for kind in ("^(alloc::([a-z_]+::)+)String$", "^&(mut )?str$"):
        debugger.HandleCommand(f'type summary add -F {__name__}.text -x "{kind}" --category Rust')
    # Bytes are numbers in Rust.
    debugger.HandleCommand("type category disable system")
    debugger.HandleCommand('type format add -f unsigned "unsigned char" --skip-pointers')
    debugger.HandleCommand('type format add -f decimal "signed char" char --skip-pointers')
    provider = getattr(lldb_providers, "ClangEncodedEnumProvider", None)
    if provider and hasattr(provider, "_getCurrentVariantIndex"):
        provider._getCurrentVariantIndex = live_variant
        lldb_lookup.ClangEncodedEnumSummaryProvider = enum
        debugger.HandleCommand(f"type summary add -F {__name__}.enum --recognizer-function {__name__}.is_enum -w Rust")
