"""Mapping a file's labels to the classes 0 (harmless) and 1 (offensive)."""

import shlex

from oxl.errors import OxlError
from oxl.files import names
from oxl.files.names import Options, format_names, normalize_name, parse_number

CLASSES = ("harmless", "offensive")
CUTOFF_REMEDY = "For shares or scores, give the lowest offensive value, as in --cutoff 0.5."
CLASS_REMEDY = (
    "List every harmless label with --harmless, or every offensive one with --offensive; all "
    "other labels are then the other class. Give both options to leave the other labels out."
)


def split_label(cell: str) -> list[str]:
    """The normalised labels in a cell, which may be a list in JSON or Python syntax."""
    is_list = cell.startswith("[") and cell.endswith("]") and cell != "[]"
    items = [item.strip(" _\"'") for item in cell[1:-1].split(",")] if is_list else [cell]
    return list(map(normalize_name, items))


def map_labels(subject: str, cells: dict[str, str], options: Options) -> dict[str, int | str]:
    """Each cell's class, or the reason to leave its rows out. `cells` has each one's location."""
    locations = {label: cells[cell] for cell in cells for label in split_label(cell)}
    classes = _assign_classes(subject, locations, options)
    # A label that is harmless only by exclusion, such as a topic tag, is no vote against offence.
    harmless = names.HARMLESS | set(map(normalize_name, options.harmless))

    def classify_cell(cell: str) -> int | str:
        if not (labels := [label for label in split_label(cell) if label in classes]):
            is_missing = names.MISSING.issuperset(split_label(cell))
            return "no label" if is_missing else f"the label {cell[:40]!r} is in neither class"
        votes = sum(classes[label] for label in labels)
        against = sum(not classes[x] and (x in harmless or x.isdecimal()) for x in labels)
        return "the annotators' votes are tied" if votes == against > 0 else int(votes > against)

    return {cell: classify_cell(cell) for cell in cells}


def _assign_classes(subject: str, labels: dict[str, str], options: Options) -> dict[str, int]:
    offensive, harmless = ({*map(normalize_name, g)} for g in (options.offensive, options.harmless))
    prefix = f"{subject} has the labels {format_names(sorted(labels))}."
    if absent := sorted((given := offensive | harmless) - labels.keys()):
        raise OxlError(f"{prefix} It has no label {absent[0]!r}.")
    if offensive & harmless or (given and options.cutoff is not None):
        raise OxlError("Give each label one class: by --offensive, by --harmless or by --cutoff.")
    rest = labels.keys() - names.MISSING - given
    placeholders = (labels.keys() & names.PLACEHOLDERS) - given
    if any((parse_number(label) or 0) < 0 for label in labels.keys() - {"-1"}):
        rest |= placeholders & {"-1"}  # a value on a scale with negative values
    values = {label: value for label in rest if (value := parse_number(label)) is not None}
    if options.cutoff is not None:
        if words := sorted(rest - values.keys()):
            raise OxlError(f"{prefix} --cutoff needs numbers, not {format_names(words)}.")
        return {label: int(value >= options.cutoff) for label, value in values.items()}
    if given:
        others = rest or placeholders
        return dict.fromkeys(harmless or others, 0) | dict.fromkeys(offensive or others, 1)
    if unknown := sorted(rest - names.LABELS):
        is_shares = len(values) == len(rest) and any(value % 1 for value in values.values())
        raise OxlError(
            f"{prefix} The class of {format_names(unknown)} is unknown ({labels[unknown[0]]} has "
            f"{unknown[0][:40]!r}). {CUTOFF_REMEDY if is_shares else CLASS_REMEDY}"
        )
    classes = {label: int(label in names.OFFENSIVE) for label in rest}
    if placeholders and len(present := set(classes.values())) == 1:
        label, lacking = min(placeholders), CLASSES[1 - present.pop()]
        remedy = f"If {label!r} means {lacking}, give --{lacking}={shlex.quote(label)}."
        raise OxlError(f"{prefix} No label is {lacking}. {remedy}")
    return classes
