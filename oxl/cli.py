"""The command line: a thin layer over functions that a notebook can call too."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from oxl import cli_files, process
from oxl.errors import OxlError

app = typer.Typer(
    help="Cross-lingual transfer for offensive-language detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
data_app = typer.Typer(
    help="See and download the corpora, and check a file of your own.", no_args_is_help=True
)
app.add_typer(data_app, name="data")
app.command()(cli_files.advise)
app.command()(cli_files.train)
app.command()(cli_files.predict)
app.command()(cli_files.evaluate)
app.command()(cli_files.select)
data_app.command()(cli_files.check)
data_app.command()(cli_files.add)

Parameters = Annotated[
    list[tuple[str, str]] | None,
    typer.Option("-p", "--parameter", metavar="NAME VALUE", help="Set a parameter. Repeatable."),
]


@app.command()
def build(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Chapters to execute. By default, all.")
    ] = None,
    parameters: Parameters = None,
    out: Annotated[Path, typer.Option(help="Where the site goes.")] = Path("_build/html"),
    strict: Annotated[bool, typer.Option("--strict", help="Fail on any warning.")] = False,
) -> None:
    """Execute the notebooks, training what the store lacks, and write the site."""
    from oxl import book

    print(f"The book is at {book.build(chapters or (), dict(parameters or ()), out, strict)}")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty directory.")],
    student: Annotated[
        bool, typer.Option("--student", help="Copy the chapters without their solutions.")
    ] = False,
) -> None:
    """Copy the book's sources, to edit or to teach from."""
    from oxl import book

    print(f"The copy is in {book.init(folder, student)}")


@app.command()
def lab(
    directory: Annotated[Path, typer.Argument(help="The students' copy.")] = Path("lab"),
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Only download the corpora and the encoder into it.")
    ] = False,
    parameters: Parameters = None,
) -> None:
    """Open the lab in JupyterLab, in a students' copy that is created if it is missing."""
    from oxl.lab import workspace

    if prepare:
        path = workspace.prepare_offline(directory, dict(parameters or ()))
        print(f"{path} now works with no network.")
    elif parameters:
        raise OxlError("-p needs --prepare. Add --prepare, or edit the lab's parameters cell.")
    else:
        raise typer.Exit(workspace.launch_jupyterlab(directory))


@app.command()
def run(
    plan: Annotated[str, typer.Argument(help="transfer, paper, core, tuning, svm, hasoc or cost.")],
    parameters: Parameters = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the jobs, what is missing and the cost.")
    ] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Jobs to train at once.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Train as a Slurm array.")] = False,
    sbatch: Annotated[
        list[tuple[str, str]] | None,
        typer.Option(metavar="NAME VALUE", help="An sbatch option for --slurm. Repeatable."),
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Then copy the results into the book's store.")
    ] = False,
) -> None:
    """Train the runs of a plan that the store lacks."""
    from oxl.experiments import Store, plans, runner

    if sbatch and not slurm:
        raise OxlError("--sbatch sets an option of --slurm. Add --slurm, or leave it out.")
    runs = plans.plan(plan, dict(parameters or ()))
    if dry_run:
        print(runner.format_dry_run(runs, jobs=jobs))
        return
    cluster = dict(sbatch or ()) if slurm else None
    keys = {result.key for result in runner.obtain(runs, jobs=jobs, slurm=cluster)}
    print(f"The store has every run of this plan ({len(keys)}).")
    if publish:
        print(f"New in {Store().book}: {Store().publish(keys)}.")


@app.command()
def results(
    csv: Annotated[bool, typer.Option("--csv", help="Print a row for each run, as CSV.")] = False,
) -> None:
    """Show what the store holds."""
    from oxl.analysis import scores

    table = scores.scores()
    if csv:
        print(scores.to_csv(table), end="")
    else:
        print(
            scores.summarize_runs(table).to_string(index=False)
            if len(table)
            else "The store is empty."
        )


@app.command()
def bench(
    encoder: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default, mbert and minilm.")
    ] = None,
    texts: Annotated[
        list[str] | None,
        typer.Option(help="tweets, comments or long. Repeatable. By default, all."),
    ] = None,
    batches: Annotated[
        int | None,
        typer.Option(min=1, max=2000, help="Timed batches: 2 to 6, or up to 1,000 on a GPU."),
    ] = None,
    corpus: Annotated[str, typer.Option(help="The corpus that the texts are made from.")] = "de",
    out: Annotated[Path | None, typer.Option(help="Also write the measurements as CSV.")] = None,
    recipes: Annotated[
        bool, typer.Option("--recipes", help="Time the recipes of the chapter on cost instead.")
    ] = False,
    command: Annotated[
        str, typer.Option(help="Time whole processes instead: predict, scale, round or finetune.")
    ] = "",
    rows: Annotated[int | None, typer.Option(min=1, help="The rows for --command.")] = None,
) -> None:
    """Time fine-tuning and prediction beside the transformers Trainer."""
    from oxl import paths
    from oxl.benchmark import commands, comparison, workloads

    if out and out.exists():
        raise OxlError(f"{out} exists already. Pass a new path to --out.")
    if recipes:
        from oxl.benchmark.recipes import benchmark_recipes
        from oxl.experiments.costs import Costs

        options = {"cheap_encoder": encoder[0], "larger": encoder[1:]} if encoder else {}
        measurements = benchmark_recipes(Costs.parse_options(options))
        print(measurements.round(2).to_string(index=False))
    elif command:
        measurements = commands.benchmark_command(command, (encoder or [""])[0], corpus, rows)
        print(measurements.round(2).to_string(index=False))
    else:
        names, kinds = encoder or comparison.ENCODERS, texts or workloads.TEXTS
        measurements = comparison.run_benchmark(names, kinds, batches, corpus)
        print(comparison.format_report(measurements))
    if out:
        with paths.write_atomically(out) as temporary_path:
            measurements.to_csv(temporary_path, index=False, float_format="%.4g")


@data_app.command("list")
def list_corpora() -> None:
    """Show which corpora are on disk."""
    from oxl.corpora.download import format_inventory

    print(format_inventory())


@data_app.command()
def fetch(
    corpora: Annotated[
        list[str] | None, typer.Argument(help="By default, all that may be downloaded.")
    ] = None,
) -> None:
    """Download corpora and check their SHA-256."""
    from oxl.corpora import corpus, download, load_catalogue

    for entry in [corpus(name) for name in corpora or load_catalogue()]:
        if corpora or entry.downloadable or entry.present:
            status = "downloaded" if download.fetch_corpus(entry.id) else "already here"
            print(f"{entry.id}: {status}")
        else:
            print(f"{entry.id}: skipped. {entry.format_fetch_instructions()}")


def main() -> None:
    process.tune_memory_management()
    try:
        app()
    except (OxlError, OSError) as error:
        sys.exit(f"oxl: {error}")
