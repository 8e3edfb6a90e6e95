"""The second paper's cross-validated systems as a tidy data frame."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oxl.analysis.grid import Cell
from oxl.analysis.results import get_encoder_name, get_language_name
from oxl.analysis.uncertainty import Estimate, bootstrap_f1
from oxl.corpora import corpus
from oxl.experiments import Result, Store, obtain
from oxl.experiments.hasoc import SVMS, Folds, Hasoc, HasocPlan, Part

TASK_NAMES = {"a": "Task A", "b3": "Task B (three classes)", "b": "Task B (with NONE)"}
COLUMNS = ["part", "recipe", "corpus", "language", "task", "model", "fold_count", "system"]


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidationResult:
    """One system's runs, one for each fold."""

    results: list[Result]
    store: Store

    @property
    def folds(self) -> set[int]:
        return {result.run["fold"] for result in self.results}

    def select_folds(self, folds: Collection[int]) -> "CrossValidationResult":
        """Return the system with only those of its runs that hold out one of `folds`."""
        results = [result for result in self.results if result.run["fold"] in folds]
        is_unchanged = len(results) == len(self.results)
        return self if is_unchanged else CrossValidationResult(results, self.store)

    @cached_property
    def gold(self) -> NDArray:
        """The held-out labels, concatenated in the order of the runs."""
        return np.concatenate([self.store.gold(r.split("fold"))["label"] for r in self.results])

    @cached_property
    def held_out(self) -> NDArray:
        """For each example of `gold`, the probabilities from the run that held it out."""
        return np.concatenate([result.probabilities("fold") for result in self.results])

    @cached_property
    def f1(self) -> Estimate:
        """The macro-F1 of all the held-out predictions together."""
        first = self.results[0]
        predicted, seed = self.held_out.argmax(axis=1), zlib.crc32(first.run["target"].encode())
        return bootstrap_f1(self.gold, predicted, first.n_classes, seed=seed)

    @cached_property
    def test(self) -> Cell:
        """The same runs on the official test set, with folds instead of seeds."""
        return Cell(self.results, self.store)


def get_corpus_name(name: str) -> str:
    """A corpus's short title. A corpus of the first paper has its language code too."""
    entry = corpus(name)
    title = entry.title.partition(",")[0] or entry.base
    return title if entry.kinds or entry.language == "English" else f"{title} ({entry.code})"


def get_system_name(encoder: str, *sources: str) -> str:
    """Such as '`bert-de` + GermEval 2018'."""
    return " + ".join([f"`{get_encoder_name(encoder)}`", *map(get_corpus_name, sources)])


def create_plan(study: Hasoc, parts: Iterable[Part]) -> HasocPlan:
    fields = {name: getattr(study, name) for name in Hasoc.model_fields}
    return HasocPlan(**fields, parts=tuple(parts))


def load_systems(plan: HasocPlan, train: bool = False, partial: bool = False) -> pd.DataFrame:
    """Return a row for each system of each part of `plan`. `system` is a `CrossValidationResult`.

    Missing runs are trained if `train` is true. Otherwise, a corpus with a missing run is left out.
    With `partial`, it stays, and each of its systems has the folds that are stored.
    """
    store = Store()
    if train:
        obtain(plan.runs(), store)
    stored, rows = store.results(), []
    for name in plan.only or plan.hasoc:
        systems = list(_list_systems(plan, name))
        required = [run for _, _, runs in systems for run in runs]
        required += [plan.get_submitted_svm_run(name)] * ("svm" in plan.parts)
        if not partial and any(run.key not in stored for run in required):
            continue
        for part, model, runs in systems:
            if results := [stored[run.key] for run in runs if run.key in stored]:
                task, system = corpus(runs[0].target).task, CrossValidationResult(results, store)
                labels = part, runs[0].recipe, name, get_language_name(name), task, model
                rows.append((*labels, len(results), system))
    return pd.DataFrame(rows, columns=COLUMNS)


def load_shared_folds(systems: Iterable[Folds], store: Store) -> dict[Folds, CrossValidationResult]:
    """Return the systems on the folds that are stored for all of them. With none, return `{}`."""
    systems = list(systems)
    runs = [run for system in systems for run in system]
    stored = store.results([run.key for run in runs])
    folds = {run.fold for run in runs} - {run.fold for run in runs if run.key not in stored}
    return {
        system: CrossValidationResult(
            [stored[run.key] for run in system if run.fold in folds], store
        )
        for system in systems
        if folds
    }


def _list_systems(plan: HasocPlan, name: str) -> Iterator[tuple[Part, str, Folds]]:
    """Yield the part, the display name and the runs of each system for the corpus `name`."""
    if "svm" in plan.parts:
        for features in SVMS:
            yield "svm", features, plan.get_svm_runs(name, "a", features)
    if "encoders" in plan.parts:
        for task in (task for task in TASK_NAMES if task in plan.tasks):
            for runs in plan.get_systems(name, task).values():
                yield "encoders", get_system_name(runs[0].encoder, *runs[0].sources), runs
    if "entry" in plan.parts:
        for runs in plan.get_ensemble_members(name):
            yield "entry", get_system_name(runs[0].encoder or "svm", *runs[0].sources), runs
