"""The runs that compare recipes by their score and their cost."""

from functools import partial
from typing import Any, Literal, get_args

from pydantic import Field

from oxl.corpora import corpus
from oxl.errors import FrozenConfig
from oxl.experiments.parameters import UniqueList
from oxl.experiments.run import (
    ALL,
    NONE,
    CorpusId,
    Encoder,
    Run,
    Seed,
    Size,
    TargetId,
    resolve_size,
)
from oxl.training.registry import RECIPES

Systems = dict[str, list[Run]]
"""For each system's name, its runs on one target, a run for each seed."""

Part = Literal["search", "recipes", "few", "hatecheck"]
ENCODER = "minilm"
"""The default classifier's encoder."""
MIN_STACK_SIZE = 1500
"""The number of labels from which the default is `stack`. With fewer, it is `adapt`."""
REFERENCE = "finetune mbert"
SEARCHED = ("64", ALL)
VARIANTS: dict[str, dict[str, Any]] = {
    "The probe as it is": {},
    "Layer 6": {"settings": {"layer": 6}},
    "Layer 12": {"settings": {"layer": 12}},
    "Mean of the tokens": {"settings": {"pooling": "mean"}},
    "Highest vote": {"settings": {"pooling": "max"}},
    "First token": {"settings": {"pooling": "first"}},
    "After the other languages": {"transfer": True},
    "The same, each standardised alone": {"transfer": True, "settings": {"per_language": True}},
    "Jointly with the other languages": {"transfer": True, "joint": True},
}
TOP_LAYERS = {"frozen": 8, "epochs": 2, "learning_rate": 1e-4, "class_weight": 0.5}
SELECTED_SIZES, ROUND_SIZE = ("64", "128", "256"), 64
HINDI: dict[str, Any] = {"target": "hasoc-hi-a", "suite": "hatecheck-hi"}


class Costs(FrozenConfig):
    """`larger` has encoders that are tried whatever they cost. The last is also stacked alone."""

    cheap_encoder: Encoder = Field(ENCODER, min_length=1)
    larger: UniqueList[Encoder] = ("mbert", "mpnet", "xlmr")
    languages: UniqueList[CorpusId] = Field(("en", "de", "ar", "hr"), min_length=2)
    targets: UniqueList[CorpusId] = ()
    few: UniqueList[Size] = ("16", "64")
    few_seeds: UniqueList[Seed] = Field((0, 1), min_length=1)
    parts: UniqueList[Part] = get_args(Part)

    @property
    def target_languages(self) -> tuple[str, ...]:
        return self.targets or self.languages

    def _build_run(self, recipe: str, target: str, transfer: bool = False, **fields: Any) -> Run:
        others = [name for name in self.languages if name != target]
        defaults = {"recipe": recipe, "target": target, "sources": others * transfer}
        defaults |= {"encoder": self.cheap_encoder} if RECIPES[recipe].uses_encoder else {}
        return Run.parse_options(defaults | fields)

    def get_default_run(self, target: str, size: str = ALL, **fields: Any) -> Run:
        """What `oxl train` does with no options, if only `size` of the rows have a label."""
        is_small = size != ALL and resolve_size(size, corpus(target).train_rows) < MIN_STACK_SIZE
        recipe = "adapt" if is_small else "stack"
        return self._build_run(recipe, target, transfer=True, source_seed=0, size=size, **fields)

    def get_reference_run(self, target: str) -> Run:
        """The first paper's own recipe."""
        return self._build_run("finetune", target, encoder="mbert")

    def get_search_systems(self, target: str, size: str) -> Systems:
        """The probe, with one change at a time. None of these runs reads a test set."""
        build_run = partial(self._build_run, "probe", target, size=size, validation_only=True)
        return {
            name: [
                build_run(seed=seed, **fields) for seed in ([0] if "joint" in fields else [0, 1])
            ]
            for name, fields in VARIANTS.items()
        }

    def get_recipe_runs(self, target: str) -> dict[str, Run]:
        """Every candidate, with all the labels."""
        build_run, encoder = partial(self._build_run, target=target), self.cheap_encoder
        systems = {"svm": build_run("svm")}
        systems |= {f"probe {e}": build_run("probe", encoder=e) for e in (encoder, *self.larger)}
        systems |= {f"stack {encoder}": build_run("stack"), "default": self.get_default_run(target)}
        for name in self.larger[-1:]:
            systems[f"stack {name}"] = build_run("stack", encoder=name)
            systems["stack all"] = build_run("stack", settings={"more": self.larger})
        systems[f"top {encoder}"] = build_run("finetune", settings=TOP_LAYERS)
        return systems | {REFERENCE: self.get_reference_run(target)}

    def get_few_shot_systems(self, target: str, size: str) -> Systems:
        runs = {name: self._build_run(name, target) for name in ("svm", "probe", "setfit", "stack")}
        runs["transfer stack"] = self.get_default_run(target)
        runs["default"] = self.get_default_run(target, size)
        return {
            name: [run.but(seed=seed, size=size) for seed in self.few_seeds]
            for name, run in runs.items()
        }

    def get_hatecheck_systems(self) -> dict[str, dict[str, Run]]:
        """For each HateCheck suite, the systems that predict it."""
        by_suite = {}
        targets: list[dict[str, Any]] = [{"target": name} for name in self.target_languages]
        for fields in targets + [HINDI] * (not self.targets):
            runs = {name: self._build_run(name, **fields) for name in ("svm", "probe")}
            runs["default"] = self.get_default_run(**fields)
            if fields is HINDI:
                runs["default trac"] = self.get_default_run(**fields | {"target": "trac-hi-a"})
            else:
                runs[REFERENCE] = self.get_reference_run(fields["target"])
            if suite := runs["svm"].hatecheck:
                by_suite[suite] = runs
        return by_suite

    def runs(self) -> list[Run]:
        targets = self.target_languages
        by_part: dict[Part, list] = {
            "search": [self.get_search_systems(t, size) for t in targets for size in SEARCHED],
            "few": [self.get_few_shot_systems(t, size) for t in targets for size in self.few],
            "recipes": [self.get_recipe_runs(target) for target in targets],
            "hatecheck": list(self.get_hatecheck_systems().values()),
        }
        values = (v for part in self.parts for systems in by_part[part] for v in systems.values())
        return [run for value in values for run in (value if isinstance(value, list) else [value])]


class Curves(Costs):
    """The default from no labels to all. No choice was based on the corpora in `unseen`."""

    few: UniqueList[Size] = ("16", "32", "64", "128", "256", "1024")
    few_seeds: UniqueList[Seed] = Field((0, 1, 2, 3, 4), min_length=1)
    unseen: UniqueList[TargetId] = ("da", HINDI["target"])

    def get_curve_runs(self, target: str) -> dict[tuple[str, str], list[Run]]:
        """The runs for each way to choose the labelled rows, and each size."""
        fields = HINDI if target == HINDI["target"] else {"target": target}
        runs = {("random", NONE): [self.get_default_run(target, NONE)]}
        for size in self.few:
            seeds = [self.get_default_run(target, size, seed=seed) for seed in self.few_seeds]
            runs["random", size] = seeds
            if size in SELECTED_SIZES:
                runs["select", size] = [r.but(settings={"round_size": ROUND_SIZE}) for r in seeds]
        return runs | {("random", ALL): [self.get_default_run(**fields)]}

    def runs(self) -> list[Run]:
        by_target = map(self.get_curve_runs, (*self.target_languages, *self.unseen))
        return [run for curves in by_target for runs in curves.values() for run in runs]
