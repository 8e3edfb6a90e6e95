"""Plans: parameters that define a list of runs. What is on disk never changes the list."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from oxl.corpora import corpus
from oxl.corpora.catalogue import find_user_corpus
from oxl.errors import FrozenConfig, OxlError
from oxl.experiments.costs import Costs, Curves
from oxl.experiments.data import count_rows
from oxl.experiments.hasoc import Hasoc, HasocPlan
from oxl.experiments.parameters import Overrides, UniqueList, check_choices
from oxl.experiments.run import (
    ALL,
    FRACTIONS,
    NONE,
    TENTH,
    CorpusId,
    Encoder,
    Run,
    Seed,
    Size,
    check_settings,
)

ALONE, LOO = "none", "LOO"
SEEDS = (0, 1, 2, 3, 4)
SHARED_SEED = 0
"""The `source_seed` of the intermediate models that the book's fine-tunings share."""
SIZES = ("16", "32", "64", "128", "256", *FRACTIONS)


class Study(FrozenConfig):
    """The first paper's experiment, for one recipe and one encoder."""

    recipe: Literal["probe", "finetune"] = "probe"
    encoder: Encoder = Field("minilm", min_length=1)
    languages: UniqueList[CorpusId] = Field(("en", "de", "ar", "hr"), min_length=2)
    targets: UniqueList[CorpusId] = ()
    seeds: UniqueList[Seed] = Field(SEEDS, min_length=1)
    sizes: UniqueList[Size] = Field(SIZES, min_length=1)
    settings: Overrides = {}  # noqa: RUF012
    source_seed: Seed | None = None
    """The seed of one intermediate model for all the seeds. Unset, each seed trains its own."""

    @model_validator(mode="after")
    def _add_user_files(self) -> Self:
        """Add target files to `languages`, and drop the sizes that exceed their row count."""
        files = [name for name in self.target_languages if find_user_corpus(name)]
        max_size = min((count_rows((name, "train")) for name in files), default=math.inf)
        sizes = tuple(size for size in self.sizes if "%" in size or int(size) <= max_size)
        languages = tuple(dict.fromkeys([*self.languages, *files]))
        vars(self).update(languages=languages, sizes=sizes or self.sizes)
        return self

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        check_choices("targets", self.targets, self.languages)
        if tasks := [name for name in self.languages if corpus(name).kinds]:
            raise ValueError(f"Bad parameter 'languages': '{tasks[0]}' has no validation split.")
        check_settings(self.recipe, self.encoder, self.settings)
        return self

    @property
    def target_languages(self) -> tuple[str, ...]:
        """The target languages: `targets`, or else all."""
        return self.targets or self.languages

    def but(self, **changes: Any) -> Self:
        """A copy with other values, which must be valid already."""
        return self.model_copy(update=changes)

    def get_sources_by_regime(self, target: str) -> dict[str, tuple[str, ...]]:
        """Each regime of intermediate training for a target, with its source languages."""
        others = tuple(name for name in self.languages if name != target)
        return {ALONE: (), **{name: (name,) for name in others}, LOO: others}

    def cell(self, target: str, regime: str, size: str) -> list[Run]:
        """One point of the grid: a run for each seed."""
        fields = {f: getattr(self, f) for f in ("recipe", "encoder", "settings", "source_seed")}
        sources = self.get_sources_by_regime(target)[regime]
        fields |= {"sources": sources, "target": target, "size": size}
        return [Run.parse_options(fields | {"seed": seed}) for seed in self.seeds]

    def grid(self, sizes: Iterable[str], regimes: Iterable[str] = ()) -> list[Run]:
        """The runs for every target at these sizes, in these regimes or else in all."""
        return [
            run
            for size in sizes
            for target in self.target_languages
            for regime in self.get_sources_by_regime(target)
            if not regimes or regime in regimes
            for run in self.cell(target, regime, size)
        ]

    def get_majority_run(self, target: str) -> Run:
        return Run(recipe="majority", target=target)

    def runs(self) -> list[Run]:
        """The majority baseline, the zero-shot runs and every size."""
        return [*map(self.get_majority_run, self.target_languages), *self.grid([NONE, *self.sizes])]


class Transfer(Study):
    """The whole grid or, with `regimes`, those regimes at `sizes` and the majority baseline."""

    regimes: UniqueList[str] = ()

    @model_validator(mode="after")
    def _check_regimes(self) -> Self:
        check_choices("regimes", self.regimes, (ALONE, *self.languages, LOO))
        return self

    def runs(self) -> list[Run]:
        grid = self.grid(self.sizes if self.regimes else [NONE, *self.sizes], self.regimes)
        return [*map(self.get_majority_run, self.target_languages), *grid]


class Tuning(Study):
    """The probe's settings, changed one at a time and scored on validation data alone."""

    recipe: Literal["probe"] = "probe"
    seeds: UniqueList[Seed] = Field((0, 1), min_length=1)
    sizes: UniqueList[Size] = Field(("64", "10%", ALL), min_length=1)
    alternatives: Overrides = {  # noqa: RUF012
        "layer": [4, 6, 8, 10, 12],
        "min_steps": [0, 200, 800],
        "learning_rate": [3e-4, 1e-3, 3e-3],
        "queries": [1, 4, 16],
        "dropout": [0, 0.2, 0.4],
        "class_weight": [0, 0.5, 1],
    }

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        for name, values in self.alternatives.items():
            if not isinstance(values, list):
                raise ValueError(f"Bad parameter 'alternatives': '{name}' needs a list of values.")
        return self

    def get_variant_runs(self, name: str, value: Any) -> list[Run]:
        """The runs that score one value of one setting."""
        study = self.but(settings=self.settings | {name: value})
        return [run.but(validation_only=True) for run in study.grid(self.sizes, [ALONE, LOO])]

    def runs(self) -> list[Run]:
        return [
            run
            for name, values in self.alternatives.items()
            for value in values
            for run in self.get_variant_runs(name, value)
        ]


class Paper(Transfer):
    """The first paper's whole grid, with its recipe, languages and encoders."""

    recipe: Literal["finetune"] = "finetune"
    languages: UniqueList[CorpusId] = Field(("en", "de", "ar", "hr", "sl"), min_length=2)
    encoders: UniqueList[Encoder] = Field(("mbert", "csebert"), min_length=1)

    @model_validator(mode="after")
    def _reject_single_encoder(self) -> Self:
        if "encoder" in self.model_fields_set:
            raise ValueError("Unknown parameter 'encoder': this plan takes the list 'encoders'.")
        return self

    def runs(self) -> list[Run]:
        return [run for name in self.encoders for run in Transfer.runs(self.but(encoder=name))]


class Core(FrozenConfig):
    """The fine-tunings that test the papers' central claims, the most informative first."""

    def runs(self) -> list[Run]:
        mbert = Study(recipe="finetune", encoder="mbert", seeds=(0,))
        full = mbert.grid([ALL], [ALONE]) + mbert.grid([NONE], mbert.languages)
        (german,) = mbert.cell("de", ALONE, ALL)

        def get_low_resource_runs(target: str) -> list[Run]:
            """Five seeds at 10%, with and without one LOO model, and that model zero-shot."""
            study = mbert.but(targets=(target,), seeds=SEEDS, source_seed=SHARED_SEED)
            return study.grid([TENTH], [ALONE, LOO]) + mbert.cell(target, LOO, NONE)

        hasoc = Hasoc(recipe="finetune", folds=(0,)).get_systems("hasoc-de", "a").values()
        runs = [*full, *get_low_resource_runs("hr"), german.but(encoder="bert-de")]
        runs += [*chain(*hasoc), *get_low_resource_runs("ar")]
        return runs + mbert.but(seeds=SEEDS).grid([NONE], [ALONE])


class SvmPlan(FrozenConfig):
    """The SVM on each of the first paper's languages."""

    languages: UniqueList[CorpusId] = Study().languages

    def runs(self) -> list[Run]:
        return [Run(recipe="svm", target=name) for name in self.languages]


PLANS: dict[str, type[Study | Core | SvmPlan | HasocPlan | Costs]] = {
    "transfer": Transfer,
    "paper": Paper,
    "core": Core,
    "tuning": Tuning,
    "svm": SvmPlan,
    "hasoc": HasocPlan,
    "cost": Costs,
    "curves": Curves,
}


def plan(name: str, parameters: Mapping[str, Any] | None = None) -> list[Run]:
    """The runs of a named plan."""
    if name not in PLANS:
        raise OxlError(f"Unknown plan '{name}'. The plans are: {', '.join(PLANS)}.")
    return PLANS[name].parse_options(parameters or {}).runs()
