"""The types of the parameters that plans and chapters take."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field


def _build_yaml_parser(expected_type: type, example: str) -> BeforeValidator:
    """Return a validator that parses a list or a mapping from a command-line string."""

    def parse_value(value: Any) -> Any:
        if isinstance(value, str):
            with suppress(yaml.YAMLError):
                # This loader leaves every scalar a string, so that `no` stays Norwegian.
                value = yaml.load(value, yaml.BaseLoader)
        if isinstance(value, tuple | range):
            value = list(value)
        if not isinstance(value, expected_type):
            raise ValueError(f"expected {example}")
        return value

    return BeforeValidator(parse_value)


def _reject_duplicates(values: tuple) -> tuple:
    if len(set(values)) < len(values):
        raise ValueError("a value occurs twice")
    return values


def check_choices(parameter: str, values: Iterable[str], choices: Sequence[str]) -> None:
    if unknown := [value for value in values if value not in choices]:
        raise ValueError(f"Bad parameter '{parameter}': '{unknown[0]}' is not in {list(choices)}.")


type UniqueList[T] = Annotated[
    tuple[T, ...],
    Field(max_length=1000),
    _build_yaml_parser(list, "a list in square brackets, such as [0, 1] or [en, de]"),
    AfterValidator(_reject_duplicates),
]
type StringMapping[T] = Annotated[
    dict[str, T], _build_yaml_parser(dict, "a mapping such as {de: bert-de}")
]
Overrides = Annotated[dict[str, Any], _build_yaml_parser(dict, "a mapping such as {epochs: 2}")]
