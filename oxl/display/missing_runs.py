"""What a page shows in the place of results that are not in the store."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from IPython.display import display

from oxl.analysis.results import get_language_name, get_model_name
from oxl.corpora import corpus
from oxl.display.formatting import format_count, format_list
from oxl.display.page import Html, say, show_command
from oxl.experiments import Store, Study
from oxl.experiments.hasoc import HasocPlan


class SystemExit(Exception):
    """Stops a notebook with no traceback. papermill treats an error of this name as success."""

    def _render_traceback_(self) -> list[str]:
        return []


def stop_chapter(notice: Html) -> None:
    """Show `notice`, and skip the remaining cells because they have no runs to analyse."""
    display(notice + say("**Not run:** the rest of this chapter needs those runs."))
    raise SystemExit


def show_not_run(subject: str, command_line: str) -> Html:
    return say(f"**Not run:** {subject}. This command trains what is missing:") + show_command(
        command_line
    )


def show_missing_runs(
    studies: Sequence[Study], sizes: Iterable[str | int], regimes: Sequence[str] = ()
) -> Html:
    """For each study that lacks runs in the store, their number and the command to train them."""
    size_names, stored, notices = list(dict.fromkeys(map(str, sizes))), Store().results(), Html("")
    for study in studies:
        if missing := [run for run in study.grid(size_names, regimes) if run.key not in stored]:
            targets = list(dict.fromkeys(run.target for run in missing))
            options = {"recipe": study.recipe, "encoder": study.encoder} | {
                name: getattr(study, name)
                for name in ("languages", "seeds", "source_seed", "settings")
                if getattr(study, name) != getattr(Study(), name)
            }
            all_regimes = list(
                dict.fromkeys(r for t in targets for r in study.get_sources_by_regime(t))
            )
            options |= {"targets": targets, "regimes": regimes or all_regimes, "sizes": size_names}
            subject = (
                f"{format_count(len(missing), 'run')} of `{get_model_name(study)}` for "
                f"{format_list(map(get_language_name, targets))}"
            )
            notices += show_not_run(subject, format_command("run transfer", options))
    return notices


def show_missing_hasoc_runs(plan: HasocPlan, list_corpora: bool = True) -> Html:
    """The number of runs of `plan` that are not stored, and the command to train them.

    With `list_corpora`, instructions for each absent corpus follow. They contain local paths.
    """
    stored = Store().results()
    if not (missing := {run.key: run for run in plan.runs() if run.key not in stored}.values()):
        return Html("")
    recipes = format_list(dict.fromkeys(f"`{run.recipe}`" for run in missing))
    names = dict.fromkeys(corpus(name).base for run in missing for name in run.corpora)
    absent = [entry for entry in map(corpus, names) if list_corpora and not entry.present]
    return show_not_run(
        f"{format_count(len(missing), 'run')} of {recipes}",
        format_command("run hasoc", plan.model_dump(exclude_defaults=True)),
    ) + say(*(entry.format_fetch_instructions() for entry in absent))


def format_command(action: str, parameters: Mapping[str, Any]) -> str:
    """Return an `oxl` command that can be pasted into a shell."""

    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{name}: {item}" for name, item in value.items()) + "}"
        return f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)

    options = (word for name, v in parameters.items() for word in ("-p", name, format_value(v)))
    return f"oxl {action} {shlex.join(options)}"
