"""The commands that take a user's file."""

import functools
import inspect
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from oxl.errors import OxlError

File = Annotated[
    str, typer.Argument(help="CSV, TSV, Excel, JSON, JSON Lines, Parquet, or hf:owner/name.")
]
Model = Annotated[Path, typer.Argument(help="A directory from `oxl train`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]
Threshold = Annotated[float | None, typer.Option(help="The lowest probability that is flagged.")]
Minimum = Annotated[float | None, typer.Option(help="From 0 to 1. It sets the threshold.")]
FILE_OPTIONS: dict[str, tuple[Any, str]] = {
    "text": (str, "The text column: its name, or its number from 1."),
    "label": (str, "The label column: its name, or its number from 1."),
    "offensive": (list[str], "An offensive label. Repeatable."),
    "harmless": (list[str], "A harmless label. Repeatable."),
    "cutoff": (float, "For shares or vote counts: the lowest offensive value."),
    "header": (int, "The line or row of the header, or 0 if there is none."),
    "separator": (str, "One of , ; | tab none. With none, each line is one text."),
    "quoting": (str, "standard or none. With none, quotes are text."),
    "sheet": (str, "The sheet of a workbook."),
    "encoding": (str, "A Python codec name, such as windows-1252."),
}
"""The type and the help of each field of `oxl.files.Options`, whose import loads pandas."""
LABEL_OPTIONS = ("label", "offensive", "harmless", "cutoff")


def add_file_options(hidden: tuple[str, ...] = ()) -> Callable[[Callable], Callable]:
    """Declare `FILE_OPTIONS` on a command, which receives those that are set as `**options`."""

    def decorate(command: Callable) -> Callable:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            command(**{name: value for name, value in arguments.items() if value is not None})

        *parameters, _ = inspect.signature(command).parameters.values()
        for name, (value_type, description) in FILE_OPTIONS.items():
            option = typer.Option(
                help=description,
                hidden=name in hidden,
                rich_help_panel="Only where the file is ambiguous",
            )
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=None,
                    annotation=Annotated[value_type | None, option],
                )
            )
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        return run_command

    return decorate


def _set_stdout_to_utf8() -> None:
    """The locale's encoding may be unable to encode some texts."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")


@add_file_options()
def check(
    file: File,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what would be read from a file, and every row that would be left out."""
    from oxl import files

    data = files.read(file, **options)
    _set_stdout_to_utf8()
    print(json.dumps(data.summary()) if as_json else data.report())


@add_file_options()
def add(
    file: File,
    language: Annotated[str, typer.Option(help="Its name in tables and figures.")] = "",
    **options: Any,
) -> None:
    """Print an id under which a file can be the target of a chapter."""
    from oxl.corpora import own

    print(own.add(file, language, **options))


@add_file_options()
def advise(
    file: File,
    out: Annotated[Path, typer.Option(help="The directory for the page.")],
    encoder: Annotated[str, typer.Option(help="A short name, a Hub name or a directory.")] = "",
    **options: Any,
) -> None:
    """Write a page of advice for a file: which recipe, whether transfer helps, what to relabel."""
    from oxl import book

    encoder_option = {"encoder": encoder} if encoder else {}
    print(f"The advice is at {book.advise(file, out, **encoder_option, **options)}")


@add_file_options()
def train(
    file: File,
    out: Annotated[Path, typer.Option(help="A new or empty directory for the model.")],
    recipe: Annotated[
        str | None, typer.Option(help="stack, probe, svm or finetune, on this file alone.")
    ] = None,
    encoder: Annotated[
        list[str] | None, typer.Option(help="A short name, a Hub name or a directory. Repeatable.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(help="By default, 4. With few labels, 2 on the sources.")
    ] = None,
    seed: int = 0,
    zero_shot: Annotated[
        bool, typer.Option("--zero-shot", help="Read no labels, and only adapt to the texts.")
    ] = False,
    pool: Annotated[str | None, typer.Option(help="A second file, of unlabelled texts.")] = None,
    classes: Annotated[bool, typer.Option("--classes", help="Keep the file's classes.")] = False,
    min_precision: Minimum = None,
    min_recall: Minimum = None,
    **options: Any,
) -> None:
    """Train and save a classifier, by default the book's best cheap one."""
    from oxl import classifier

    options |= {"classes": classes, "min_precision": min_precision, "min_recall": min_recall}
    model = classifier.train(
        file, out, recipe, encoder or (), epochs, seed, zero_shot, pool, **options
    )
    print(f"{model!r}\nThe model and its card are in {out}")


@add_file_options(hidden=LABEL_OPTIONS)
def predict(
    model: Model,
    file: File,
    out: Annotated[Path | None, typer.Option(help="Write a new file, and print nothing.")] = None,
    threshold: Threshold = None,
    **options: Any,
) -> None:
    """Print a file's rows as CSV, with `probability` and `prediction` added."""
    from oxl import classifier

    with _open_output(out) as output_file:
        classifier.write_csv(model, file, output_file, threshold, **options)


@add_file_options()
def evaluate(
    model: Model,
    file: File,
    labels: Annotated[str | None, typer.Option(help="A second file, of ids and labels.")] = None,
    id_column: Annotated[str, typer.Option("--id", help="The id column, for --labels.")] = "",
    threshold: Threshold = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print a model's scores on a labelled file."""
    from oxl.classifier import evaluation

    result = evaluation.evaluate(model, file, labels, id_column, threshold, **options)
    _set_stdout_to_utf8()
    print(json.dumps(result) if as_json else evaluation.format_evaluation(result))


@add_file_options(hidden=LABEL_OPTIONS[1:])
def select(
    model: Model,
    pool: File,
    n: Annotated[int, typer.Option("-n", help="The number of rows.")],
    out: Annotated[Path | None, typer.Option(help="Write a new file, and print nothing.")] = None,
    **options: Any,
) -> None:
    """Print the rows most worth labelling as CSV, with an empty label column for `oxl train`."""
    from oxl import classifier
    from oxl.files.spreadsheets import escape_formula

    with _open_output(out) as output_file:
        rows = classifier.select(model, pool, n, **options).rename(columns=escape_formula)
        rows.map(escape_formula).to_csv(output_file, index=False, lineterminator="\n")


@contextmanager
def _open_output(out: Path | None) -> Iterator[IO[str]]:
    """Open a new file that is written atomically, or else the standard output."""
    from oxl import paths

    if out is None:
        _set_stdout_to_utf8()
        yield sys.stdout
    elif out.exists():
        raise OxlError(f"{out} already exists. Give --out a new file name.")
    else:
        # Excel needs the byte-order mark to detect UTF-8.
        with (
            paths.write_atomically(out) as temporary_path,
            temporary_path.open("w", encoding="utf-8-sig", newline="") as output_file,
        ):
            yield output_file
