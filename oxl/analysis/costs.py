"""The recipes side by side: their scores from the store, and their times from a benchmark."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from oxl import paths
from oxl.analysis.grid import Cell
from oxl.analysis.stored import command_line
from oxl.analysis.uncertainty import Estimate
from oxl.errors import OxlError
from oxl.experiments import Run, Store, obtain
from oxl.experiments.costs import REFERENCE, Costs
from oxl.experiments.run import ALL

ByTarget = dict[str, Cell]
BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


class Compared:
    """Some parts of the plan `cost`, as far as the store has them. It trains only if told to."""

    def __init__(self, costs: Costs, parts: Iterable[str], train: bool = False) -> None:
        self.costs, self.store = costs.model_copy(update={"parts": tuple(parts)}), Store()
        runs = self.costs.runs()
        if train:
            obtain(runs, self.store)
        self._found = self.store.results([run.key for run in runs])
        self.missing = list({run.key: run for run in runs if run.key not in self._found}.values())

    @property
    def command(self) -> str:
        return command_line("run cost", self.costs.model_dump(exclude_defaults=True)).strip()

    def cell(self, runs: list[Run]) -> Cell | None:
        if any(run.key not in self._found for run in runs):
            return None
        return Cell([self._found[run.key] for run in runs], self.store)

    def _complete(self, by_target: Mapping[str, Mapping[str, list[Run]]]) -> dict[str, ByTarget]:
        """The systems that have their runs for every target."""
        found: dict[str, ByTarget] = {}
        for target, systems in by_target.items():
            for name, runs in systems.items():
                if cell := self.cell(runs):
                    found.setdefault(name, {})[target] = cell
        return {name: cells for name, cells in found.items() if len(cells) == len(by_target)}

    def search(self, size: str) -> dict[str, ByTarget]:
        return self._complete({t: self.costs.search(t, size) for t in self.costs.tested})

    def few_shot(self, size: str) -> dict[str, ByTarget]:
        return self._complete({t: self.costs.few_shot(t, size) for t in self.costs.tested})

    @cached_property
    def recipes(self) -> dict[str, ByTarget]:
        """The paper's first, though it is the last to be trained."""
        found = self._complete(
            {
                target: {name: [run] for name, run in self.costs.recipes(target).items()}
                for target in self.costs.tested
            }
        )
        return dict(sorted(found.items(), key=lambda entry: entry[0] != REFERENCE))

    @property
    def best(self) -> str:
        """The best at any cost, by validation score alone."""
        return max(self.recipes, key=lambda name: validation(self.recipes[name]))

    def lead(self, name: str) -> Estimate:
        """A recipe's mean test score, minus that of the paper's."""
        return tested(self.recipes[name]) - tested(self.recipes[REFERENCE])

    def reliability(self) -> pd.DataFrame:
        """The default's test texts in bins of probability: how many, their mean, and the truth."""
        frames = []
        for cell in self.recipes["default"].values():
            (result,) = cell.results
            shift = special.logit(result.provenance["threshold"])
            found = special.expit(special.logit(result.probabilities()[:, 1]) + shift)
            frames.append(pd.DataFrame({"probability": found, "offensive": cell.gold}))
        texts = pd.concat(frames, ignore_index=True)
        bins = texts.groupby(pd.cut(texts["probability"], BINS, include_lowest=True), observed=True)
        return bins.mean().assign(texts=bins.size())


def validation(cells: ByTarget) -> float:
    return float(np.mean([r.validation_f1 for cell in cells.values() for r in cell.results]))


def tested(cells: ByTarget) -> Estimate:
    return Estimate.mean([cell.f1 for cell in cells.values()])


def ranking(cells: ByTarget) -> float:
    return float(np.mean([cell.roc_auc.value for cell in cells.values()]))


def timings(path: str = "", size: str = ALL) -> pd.DataFrame:
    """What `oxl bench --recipes --out` wrote for one size, by system: the book's, or `path`."""
    try:
        table = pd.read_csv(path or paths.sources() / "book" / "costs.csv", dtype={"size": str})
        table = table.astype({"training": float, "prediction": float, "device": str})
        return table[table["size"] == size].set_index("system")
    except (OSError, ValueError, KeyError) as error:
        raise OxlError(f"'timings' must be a file from `oxl bench --recipes`: {error}") from None
