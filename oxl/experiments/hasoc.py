"""The second paper's experiment: cross-validation on HASOC 2019, with and without other corpora."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product, starmap
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from oxl.corpora import corpus
from oxl.corpora.catalogue import TASKS
from oxl.corpora.sampling import N_FOLDS
from oxl.errors import FrozenConfig, OxlError
from oxl.experiments.parameters import Overrides, StringMapping, UniqueList, check_choices
from oxl.experiments.run import ALL, NONE, CorpusId, Encoder, Fold, Run, Seed, check_settings

Folds = tuple[Run, ...]
"""One system's runs: one for each fold."""

RESAMPLED = {"resample": 1, "class_weight": 0}
"""The paper re-samples at each epoch. Our weights draw every class equally often."""

EXTERNAL_CORPORA = ("jigsaw-sample", "davidson", "trac-en", "germeval", "trac-hi")
_WORDS = {"characters": 0, "words": 3}
_BPE = {"bpe": 8000}
SVMS: dict[str, dict[str, Any]] = {
    "Words": _WORDS | {"words": 1},
    "Word 1-3-grams": _WORDS,
    "Character 2-5-grams": {},
    "BPE": {"characters": 0} | _BPE,
    "Word 1-3-grams and BPE": _WORDS | _BPE,
    "… in their own letter case": _WORDS | _BPE | {"lowercase": False},
    "… less stop words": _WORDS | _BPE | {"stop_words": True},
    "… stemmed": _WORDS | _BPE | {"stem": True},
    "… lemmatised": _WORDS | _BPE | {"lemmatise": True},
    "All three features": {"words": 3} | _BPE,
}
"""The ablation. A row that starts with dots changes the one above them."""


def get_submitted_svm_name(name: str) -> str:
    """The combination that the authors submitted: they kept the stop words in Hindi."""
    return "… less stop words" if corpus(name).code in ("en", "de") else "Word 1-3-grams and BPE"


def _require_kinds(name: str) -> str:
    if not corpus(name).kinds or corpus(name).task or not corpus(name).trainable:
        raise OxlError(f"'{name}' must be a corpus with 'kinds', such as hasoc-de or davidson.")
    return name


WithKinds = Annotated[str, AfterValidator(_require_kinds)]
Part = Literal["svm", "encoders", "entry", "matrix"]


class Hasoc(FrozenConfig):
    """Its parameter names differ from `Study`'s, so that one build can set both."""

    recipe: Literal["probe", "finetune"] = "probe"
    hasoc: UniqueList[WithKinds] = Field(("hasoc-en", "hasoc-de", "hasoc-hi"), min_length=1)
    external: UniqueList[WithKinds] = EXTERNAL_CORPORA
    multilingual: Encoder = Field("mbert", min_length=1)
    monolingual: StringMapping[Encoder] = {"en": "bert-en", "de": "bert-de"}  # noqa: RUF012
    folds: UniqueList[Fold] = Field(tuple(range(N_FOLDS)), min_length=1)
    fold_seed: Seed = 0
    settings: Overrides = {}  # noqa: RUF012
    entry_encoders: UniqueList[Encoder] = ("xlmr", "minilm")
    matrix_encoder: Encoder = Field("minilm", min_length=1)
    matrix_seeds: UniqueList[Seed] = Field((0, 1, 2), min_length=1)
    others: UniqueList[CorpusId] = ("en", "ar", "hr")
    """The first paper's corpora that join the matrix. Its German is mostly GermEval 2018."""

    @model_validator(mode="after")
    def _check_hasoc_options(self) -> Self:
        if overlap := [name for name in self.external if name in self.hasoc]:
            raise ValueError(f"Bad parameter 'external': '{overlap[0]}' is also in 'hasoc'.")
        check_settings(self.recipe, self.multilingual, self.settings)
        return self

    def _build_fold_runs(self, **fields: Any) -> Folds:
        return tuple(Run.parse_options(fields | {"fold": fold}) for fold in self.folds)

    def get_svm_runs(self, name: str, task: str, features: str) -> Folds:
        return self._build_fold_runs(recipe="svm", target=f"{name}-{task}", settings=SVMS[features])

    def get_submitted_svm_run(self, name: str) -> Run:
        """The submitted SVM, which trains on every fold."""
        return self.get_svm_runs(name, "a", get_submitted_svm_name(name))[0].but(fold=None)

    def get_neural_runs(
        self, name: str, task: str, encoder: str, added: Iterable[str] = ()
    ) -> Folds:
        return self._build_fold_runs(
            recipe=self.recipe,
            encoder=encoder,
            target=f"{name}-{task}",
            sources=[f"{other}-{task}" if corpus(other).kinds else other for other in added],
            joint=True,
            seed=self.fold_seed,
            settings=RESAMPLED | self.settings,
        )

    def get_language_encoder(self, name: str) -> str:
        """The language's monolingual encoder or, with none, the multilingual one."""
        return self.monolingual.get(corpus(name).code, self.multilingual)

    def get_external_corpora(self, name: str) -> list[str]:
        return [other for other in self.external if corpus(other).language == corpus(name).language]

    def get_systems(self, name: str, task: str) -> dict[tuple[str, str], Folds]:
        """The paper's models for a task, by encoder and external corpus.

        External data goes with the language's own encoder, and not into the task with NONE.
        """
        encoder = self.get_language_encoder(name)
        systems = {
            (e, ""): self.get_neural_runs(name, task, e) for e in (self.multilingual, encoder)
        }
        for external in self.get_external_corpora(name) if task != "b" else ():
            systems[encoder, external] = self.get_neural_runs(name, task, encoder, [external])
        return systems

    def get_ensemble_members(self, name: str) -> list[Folds]:
        """Every candidate member of our own ensemble, for either task."""
        source_sets = [[other for other in self.hasoc if other != name], list(self.others[:1])]
        members = [self.get_svm_runs(name, "a", features) for features in SVMS]
        for features in ("Character 2-5-grams", "All three features"):
            members.append(self.get_svm_runs(name, "b", features))
        members += [folds for task in TASKS for folds in self.get_systems(name, task).values()]
        for encoder in self.entry_encoders:
            members += [self.get_neural_runs(name, task, encoder) for task in ("a", "b")]
            members += [self.get_neural_runs(name, "a", encoder, s) for s in source_sets if s]
        return list(dict.fromkeys(members))

    @property
    def matrix_corpora(self) -> list[str]:
        """Every corpus's binary task, with those of one language together."""
        names = [*(f"{name}-a" for name in (*self.hasoc, *self.external)), *self.others]
        languages = [corpus(name).language for name in names]
        return sorted(names, key=lambda name: languages.index(corpus(name).language))

    def get_matrix_runs(self, source: str, target: str) -> list[Run]:
        """Train on one corpus and test on another, or on its own test set."""
        fields: dict[str, Any] = {"size": ALL}
        if source != target:
            fields = {"sources": [source], "size": NONE}
        fields |= {"recipe": self.recipe, "encoder": self.matrix_encoder, "target": target}
        fields["settings"] = self.settings
        return [Run.parse_options(fields | {"seed": seed}) for seed in self.matrix_seeds]


class HasocPlan(Hasoc):
    """The second paper's grid, or some `parts` of it, for some `tasks` and `only` some corpora."""

    parts: UniqueList[Part] = Field(("svm", "encoders", "entry", "matrix"), min_length=1)
    tasks: UniqueList[Literal["a", "b", "b3"]] = Field(("a", "b", "b3"), min_length=1)
    only: UniqueList[WithKinds] = ()

    @model_validator(mode="after")
    def _check_only(self) -> Self:
        check_choices("only", self.only, self.hasoc)
        return self

    def _generate_part_runs(self, part: Part) -> Iterator[Sequence[Run]]:
        if part == "matrix":
            yield from starmap(self.get_matrix_runs, product(self.matrix_corpora, repeat=2))
        for name in self.only or self.hasoc:
            if part == "svm":
                yield from (self.get_svm_runs(name, "a", features) for features in SVMS)
                yield [self.get_submitted_svm_run(name)]
            elif part == "encoders":
                yield from (f for task in self.tasks for f in self.get_systems(name, task).values())
            elif part == "entry":
                yield from self.get_ensemble_members(name)

    def runs(self) -> list[Run]:
        return [run for part in self.parts for run in chain(*self._generate_part_runs(part))]
