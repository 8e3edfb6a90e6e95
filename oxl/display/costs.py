"""What the two chapters on the plan `cost` share: the systems' names, and the missing runs."""

from oxl.analysis.results import get_encoder_name
from oxl.display.formatting import format_count, format_list
from oxl.display.missing_runs import format_command, show_not_run
from oxl.display.page import Html
from oxl.experiments import Store
from oxl.experiments.costs import Costs

SYSTEM_NAMES = {
    "default": "default",
    "transfer stack": "`stack` after the other languages",
    "default trac": "default, on TRAC",
    "stack all": "`stack` of all the encoders",
}


def format_system(system: str) -> str:
    """Such as '`probe` on `minilm`' for 'probe minilm'."""
    recipe, _, encoder = system.partition(" ")
    if system in SYSTEM_NAMES or not encoder:
        return SYSTEM_NAMES.get(system, f"`{recipe}`")
    prefix = "`finetune` on the top of" if recipe == "top" else f"`{recipe}` on"
    return f"{prefix} `{get_encoder_name(encoder)}`"


def show_missing_cost_runs(plan: Costs) -> Html:
    stored = Store().results()
    if not (missing := {run.key: run.recipe for run in plan.runs() if run.key not in stored}):
        return Html("")
    recipes = format_list(f"`{recipe}`" for recipe in dict.fromkeys(missing.values()))
    command_line = format_command("run cost", plan.model_dump(exclude_defaults=True))
    return show_not_run(f"{format_count(len(missing), 'run')} of {recipes}", command_line)
