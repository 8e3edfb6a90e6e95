"""Numbers and lists as the book writes them. Scores from 0 to 1 are written in points."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oxl.analysis.comparisons import Comparison, Verdict
from oxl.analysis.published import load_published
from oxl.analysis.results import get_language_name
from oxl.analysis.uncertainty import Estimate
from oxl.experiments.run import ALL, NONE

UNCLEAR = "not clearly higher or lower"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_list(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def format_range(texts: Iterable[str]) -> str:
    """The first and the last of `texts`, or only one if they are equal."""
    ordered = list(texts)
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))


def format_score(score: float) -> str:
    return f"{100 * score:.1f}".replace("-", "−")


def format_signed(difference: float, decimals: int = 1) -> str:
    return f"{100 * difference:+z.{decimals}f}".replace("-", "−")


def format_score_range(scores: Iterable[float]) -> str:
    return format_range(map(format_score, sorted(scores)))


def format_mean(scores: NDArray) -> str:
    """The mean of `scores` and, with more than one, their standard deviation."""
    deviation = f" ± {format_score(np.std(scores, ddof=1))}" if len(scores) > 1 else ""
    return format_score(scores.mean()) + deviation


def format_estimate(score: Estimate) -> str:
    """Such as '76.3 (73.0 to 79.1)'. The upper bound is clipped to the maximum score."""
    low, high = score.interval
    return "{} ({} to {})".format(*map(format_score, (score.value, low, min(high, 1))))


def format_difference(difference: Estimate) -> str:
    """Such as '+3.1 (+0.1 to +6.2)'."""
    return "{} ({} to {})".format(*map(format_signed, (difference.value, *difference.interval)))


def describe_difference(difference: Estimate) -> str:
    """Such as '+3.1 points (95% interval +0.1 to +6.2)'."""
    return format_difference(difference).replace(" (", " points (95% interval ")


def format_p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def describe_size(size: str) -> str:
    if size in (NONE, ALL):
        return "all the target labels" if size == ALL else "no target labels"
    return (
        f"{size} of the target labels" if "%" in size else format_count(int(size), "target label")
    )


def describe_seeds(seed_counts: Iterable[int], shares_intermediate: bool = False) -> str:
    """The number of seeds, and the variance that an interval over them does not include."""
    counts = sorted(seed_counts)
    amount = f"{format_range(map(str, counts))} seed{'s' * (counts[-1] > 1)}"
    one_seed = "with one seed, " * (counts[-1] > 1) + "an interval covers the test sample only"
    notes = [one_seed] * (counts[0] == 1)
    shared = "the seeds start from one intermediate model, and no interval includes its variance"
    notes += [shared] * shares_intermediate
    return f"{amount} ({'; '.join(notes)})" if notes else amount


def describe_folds(systems: pd.DataFrame) -> str:
    """The sentence that ends a caption: the folds of each recipe in rows of `load_systems`."""
    recipes = [
        f"{format_range(map(str, sorted(counts)))} for `{recipe}`"
        for recipe, counts in systems.groupby("recipe", sort=False)["fold_count"]
    ]
    return (
        f"Folds: {format_list(recipes)}. Each fold has one seed, so an interval covers the "
        "sample of texts only."
    )


def describe_runs(results: pd.DataFrame) -> str:
    """The sentence that ends a caption: the seeds of each model in rows of `load_results`."""
    models: dict[str, list[str]] = {}
    for model, rows in results.groupby("model"):
        seeds = describe_seeds(rows["seed_count"], bool(rows["shares_intermediate"].any()))
        models.setdefault(seeds, []).append(f"`{model}`")
    return " ".join(f"{format_list(names)}: {seeds}." for seeds, names in models.items())


def describe_published(
    topic: str, targets: Iterable[str] = (), decimals: int = 2, model: str = ""
) -> str:
    """The paper's differences on a topic, such as '+3.88 for Croatian and +0.47 for English'."""
    rows = [
        f"{format_signed(row['value'] / 100, decimals)} for {get_language_name(row['target'])}"
        for _, row in load_published(topic).iterrows()
        if (not targets or row["target"] in targets) and model in ("", row["model"])
    ]
    return format_list(rows) if rows else ""


def describe_verdicts(comparisons: Mapping[str, Comparison] | pd.Series) -> str:
    """Such as 'higher for Arabic and Croatian, and lower for German'."""
    clauses = [
        f"{UNCLEAR if verdict is Verdict.UNCLEAR else verdict} for {format_list(names)}"
        for verdict in Verdict
        if (names := [str(name) for name, item in comparisons.items() if item.verdict is verdict])
    ]
    return ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def count_verdicts(comparisons: Iterable[Comparison]) -> str:
    """Such as 'clearly higher in 3 and clearly lower in 1 of 16 cases'."""
    verdicts = [comparison.verdict for comparison in comparisons]
    total = format_count(len(verdicts), "case")
    clear = [
        f"clearly {verdict} in {verdicts.count(verdict)}"
        for verdict in (Verdict.HIGHER, Verdict.LOWER)
        if verdict in verdicts
    ]
    return f"{format_list(clear)} of {total}" if clear else f"{UNCLEAR} in any of {total}"
