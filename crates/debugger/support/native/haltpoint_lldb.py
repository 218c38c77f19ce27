"""Mends the Rust toolchain's lldb formatter, which shows a `None` of `Option<String>` as `Some("")`.

lldb names each variant after the low 32 bits of its tag, and the formatter compares that with all 64. A tag kept in
the capacity of a `Vec` or `String` is 2^63 and up, so it never matches, while a capacity of 0 wrongly does.
"""

from __future__ import annotations

from typing import Any

import lldb_providers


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


if hasattr(getattr(lldb_providers, "ClangEncodedEnumProvider", None), "_getCurrentVariantIndex"):
    lldb_providers.ClangEncodedEnumProvider._getCurrentVariantIndex = live_variant
