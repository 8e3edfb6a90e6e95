"""A study's results, looked up by target, regime and size."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from oxl import metrics
from oxl.analysis import curves
from oxl.analysis.uncertainty import Estimate, bootstrap_f1, bootstrap_roc_auc
from oxl.errors import OxlError
from oxl.experiments import Result, Store, Study, obtain
from oxl.experiments.plans import ALONE
from oxl.experiments.run import NONE

Metric = Callable[[NDArray], NDArray]
Score = Literal["f1", "roc_auc"]
"""The name of one of a `Cell`'s estimates."""


@dataclass(frozen=True, eq=False, repr=False)
class Cell:
    """Runs that differ in their seed alone."""

    results: list[Result]
    store: Store

    @property
    def n_train(self) -> int:
        return self.results[0].n_train

    @property
    def shares_intermediate(self) -> bool:
        """Whether several seeds start from one intermediate model."""
        source_seeds = [result.run.get("source_seed") for result in self.results]
        return None not in source_seeds and len(set(source_seeds)) < len(source_seeds)

    @cached_property
    def gold(self) -> NDArray:
        """The test set's labels."""
        return self.store.gold(self.results[0].split())["label"].to_numpy()

    def probabilities(self, name: str = "test") -> NDArray:
        """An array of seeds by examples by classes."""
        return np.array([result.probabilities(name) for result in self.results])

    @cached_property
    def predicted(self) -> NDArray:
        """The predicted classes: a row for each seed, a column for each test example."""
        return self.probabilities().argmax(axis=-1)

    def scores(self, metric: Metric = metrics.macro_f1) -> NDArray:
        """Each seed's test score."""
        n_classes = self.results[0].n_classes
        return metric(
            np.array([metrics.confusion(self.gold, row, n_classes) for row in self.predicted])
        )

    @cached_property
    def f1(self) -> Estimate:
        """The mean macro-F1 over the seeds, with its bootstrap samples."""
        return self.f1_of(self.predicted)

    @property
    def bootstrap_seed(self) -> int:
        """The same for every cell on this test set, which is what pairs their samples."""
        return zlib.crc32(self.results[0].split().encode())

    def f1_of(self, predicted: NDArray, rows: NDArray | None = None, part: int = 0) -> Estimate:
        """The macro-F1 of any predictions for this test set, or for its `rows` alone.

        Two sets of rows need different values of `part` for their samples to be independent.
        """
        chosen = slice(None) if rows is None else rows
        n_classes, seed = self.results[0].n_classes, self.bootstrap_seed + part
        return bootstrap_f1(self.gold[chosen], predicted[:, chosen], n_classes, seed=seed)

    @property
    def flagged(self) -> float:
        """The mean share of the test texts that a run calls offensive."""
        return float((self.predicted > 0).mean())

    @cached_property
    def roc_auc(self) -> Estimate:
        """The mean ROC AUC over the seeds. It measures the ranking, so no threshold affects it."""
        return bootstrap_roc_auc(self.gold, 1 - self.probabilities()[..., 0], self.bootstrap_seed)

    @property
    def collapsed(self) -> int:
        """How many of the runs predict one class for every example. They stay in the mean."""
        return int(np.sum(np.ptp(self.predicted, axis=1) == 0))


class Grid:
    """The results of a study at `sizes`, in `regimes` or else in all, and the majority baseline.

    Making it trains whatever the store lacks.
    """

    def __init__(
        self,
        study: Study,
        sizes: Iterable[str | int],
        regimes: Iterable[str] = (),
        store: Store | None = None,
    ) -> None:
        self.study, self.store = study, store or Store()
        self._sizes, regimes = list(dict.fromkeys(map(str, sizes))), list(regimes)
        runs = {
            (target, regime, size): study.cell(target, regime, size)
            for target in study.target_languages
            for regime in study.get_sources_by_regime(target)
            if not regimes or regime in regimes
            for size in self._sizes
        }
        runs |= {
            (target, "majority", ""): [study.get_majority_run(target)]
            for target in study.target_languages
        }
        results = iter(obtain([run for cell in runs.values() for run in cell], self.store))
        self._cells = {
            key: Cell([next(results) for _ in cell], self.store) for key, cell in runs.items()
        }

    def cell(self, target: str, regime: str, size: str | int) -> Cell:
        """The runs for a target, a size and a regime: `none`, a source language or `LOO`."""
        if (key := (target, regime, str(size))) not in self._cells:
            raise OxlError(
                f"This grid has no cell {key}. Its targets are "
                f"{list(self.study.target_languages)} and "
                f"its sizes {self._sizes}."
            )
        return self._cells[key]

    def get_majority_cell(self, target: str) -> Cell:
        return self._cells[target, "majority", ""]

    def list_regimes(self, target: str) -> list[str]:
        return list(dict.fromkeys(r for t, r, size in self._cells if t == target and size))

    def sizes(self, target: str) -> list[str]:
        """The sizes, from the fewest examples to the most."""
        regime = self.list_regimes(target)[0]
        return sorted(self._sizes, key=lambda size: self.cell(target, regime, size).n_train)

    @property
    def fractions(self) -> dict[str, float]:
        """The sizes that are shares of the training set, 0 included, in order."""
        shares = {s: int(s.rstrip("%")) / 100 for s in self._sizes if s == NONE or "%" in s}
        return dict(sorted(shares.items(), key=lambda item: item[1]))

    def gain(self, target: str, regime: str, size: str | int, score: Score = "f1") -> Estimate:
        """What intermediate training adds to `score`, which is `f1` or `roc_auc`."""
        after, before = (self.cell(target, name, size) for name in (regime, ALONE))
        return cast(Estimate, getattr(after, score) - getattr(before, score))

    def auc(
        self, target: str, regime: str, from_zero: bool = True, score: Score = "f1"
    ) -> Estimate:
        """The area under the learning curve of `score` over the fractions."""
        fractions = {s: share for s, share in self.fractions.items() if from_zero or share}
        shares = list(fractions.values())
        values, samples = self._stack_curve(target, regime, fractions, score)
        return Estimate(
            float(curves.compute_area(shares, values)), curves.compute_area(shares, samples)
        )

    def worth(self, target: str, regime: str) -> Estimate:
        """The target labels that training on the target alone needs to match zero-shot transfer."""
        sizes = [size for size in self.sizes(target) if size != NONE]
        counts = [self.cell(target, ALONE, size).n_train for size in sizes]
        values, samples = self._stack_curve(target, ALONE, sizes)
        level = self.cell(target, regime, NONE).f1
        return Estimate(
            float(curves.interpolate_label_count(counts, values, level.value)),
            curves.interpolate_label_count(counts, samples, level.samples),
        )

    def _stack_curve(
        self, target: str, regime: str, sizes: Iterable[str], score: Score = "f1"
    ) -> tuple[NDArray, NDArray]:
        points = [getattr(self.cell(target, regime, size), score) for size in sizes]
        return np.array([p.value for p in points]), np.column_stack([p.samples for p in points])
