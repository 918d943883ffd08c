"""What all settings share: frozen values, one-line errors and format versions."""

from collections.abc import Mapping
from typing import Any, Self

import pydantic

from tinyasc.errors import InputError


class Settings(pydantic.BaseModel):
    """A frozen record that refuses unknown keys."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def parse(cls, values: Any, *, origin: object = None) -> Self:
        """Validate users' `values`; an error names `origin` (a file, say) and the setting."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            prefix = f"{origin}: " if origin else ""
            raise InputError(prefix + _describe(error.errors()[0])) from None

    def changed(self, **values: Any) -> Self:
        """A validated copy with `values` in place; defaults that follow from them are renewed."""
        return self.parse(self.model_dump(exclude_unset=True) | values)


def _describe(problem: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown setting {name!r}"
    if problem["type"] == "missing":
        return f"{name} is missing"
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    rule = problem["msg"].removeprefix("Input ")
    return f"{name or 'the content'}: {rule}, got {problem['input']!r:.80}"


def require_format(content: Any, *, newest: int, origin: object) -> None:
    """Refuse stored `content` that has no format version, or one newer than this release reads."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{origin}: damaged, it has no format version")
    if version > newest:
        raise InputError(
            f"{origin}: format version {version} is newer than this tinyasc reads ({newest}); "
            "upgrade tinyasc"
        )
