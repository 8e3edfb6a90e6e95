"""User errors, and the validated configuration class that raises them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class OxlError(ValueError):
    """An error that the user can fix. It is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython print the message alone."""
        return [f"OxlError: {self}"]


class FrozenConfig(BaseModel):
    """An immutable, validated model that rejects unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse_options(cls, values: Mapping[str, Any], noun: str = "parameter") -> Self:
        """Validate `values`, or raise an `OxlError` that names each invalid field."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = (cls._format_error(detail, noun) for detail in error.errors())
            raise OxlError("\n".join(dict.fromkeys(messages))) from None

    @classmethod
    def _format_error(cls, detail: Mapping[str, Any], noun: str) -> str:
        name = ".".join(part for part in detail["loc"] if isinstance(part, str))
        reason = detail["msg"].removeprefix("Value error, ")
        if not name:
            return str(reason)
        if detail["type"] == "missing":
            return f"The {noun} '{name}' is missing."
        if detail["type"] == "extra_forbidden":
            known = f" Known: {', '.join(cls.model_fields)}." if "." not in name else ""
            return f"Unknown {noun} '{name}'.{known}"
        return f"Bad {noun} '{name}': {reason.rstrip('.')} (got {detail['input']!r})."
