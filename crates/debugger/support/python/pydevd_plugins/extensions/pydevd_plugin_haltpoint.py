"""Has pydevd show every value through haltpoint's preview, in subprocesses too."""

from _pydevd_bundle.pydevd_extension_api import StrPresentationProvider
from haltpoint_preview import preview


class Preview(StrPresentationProvider):  # type: ignore[misc]
    def can_provide(self, type_object: type, type_name: str) -> bool:
        return True

    def get_str(self, val: object) -> str:
        return preview(val)
