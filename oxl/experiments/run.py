"""A run: everything that determines one trained model and its test data."""

import re
from functools import cached_property, partial
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from oxl import encoders, paths
from oxl.corpora import corpus, own
from oxl.corpora.catalogue import TASKS
from oxl.corpora.preparing import get_fingerprint
from oxl.corpora.sampling import N_FOLDS
from oxl.errors import FrozenConfig, OxlError
from oxl.training.registry import RECIPES, build_settings
from oxl.training.settings import Encoder as Encoder
from oxl.training.settings import NonBooleanInt, RecipeSettings, Settings

NONE, ALL = "0", "100%"
FRACTIONS = tuple(f"{percent}%" for percent in range(10, 101, 10))
TENTH = FRACTIONS[0]
FEW_SHOT = 256
"""Up to this many examples no epoch is selected, because validation would use extra labels."""


def _parse_size(value: Any) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"0|[1-9][0-9]{0,8}|([1-9][0-9]?|100)%", text):
        raise ValueError("a size is a number of examples such as 64, or a share such as '10%'")
    return text


def resolve_trainable_corpus(name: str, *, is_target: bool = False) -> str:
    """The id of a corpus with the splits that training needs. `name` may be a user's file."""
    if own.is_file(name):
        return own.add(name)
    if corpus(name).kinds and not corpus(name).task:
        raise OxlError(f"Name a task of '{name}': {', '.join(f'{name}-{t}' for t in TASKS)}.")
    if not (
        corpus(name).trainable or (is_target and {"train", "test"} <= corpus(name).given_splits)
    ):
        raise OxlError(f"The corpus '{name}' lacks a training, validation or test split.")
    return name


Size = Annotated[str, BeforeValidator(_parse_size)]
Seed = Annotated[NonBooleanInt, Field(ge=0, lt=2**32)]
Fold = Annotated[NonBooleanInt, Field(ge=0, lt=N_FOLDS)]
CorpusId = Annotated[str, AfterValidator(resolve_trainable_corpus)]
TargetId = Annotated[str, AfterValidator(partial(resolve_trainable_corpus, is_target=True))]


def resolve_size(size: str, row_count: int) -> int:
    """Return the number of examples for `size`, which may be a percentage of `row_count`."""
    return max(1, round(row_count * int(size[:-1]) / 100)) if size.endswith("%") else int(size)


def check_settings(recipe: str, encoder: str, overrides: dict[str, Any]) -> None:
    """Validate a plan's `settings`, and name that parameter in the error."""
    try:
        build_settings(recipe, encoder, overrides)
    except OxlError as error:
        raise ValueError(f"Bad parameter 'settings': {error}") from None


class Run(FrozenConfig):
    """Train on `sources` together, if any, then on `size` of `target`, and test on `target`.

    Size 0 is zero-shot transfer or, with no sources, the random-head baseline. A `fold` is held
    out of the training set and predicted too. A `validation_only` run never reads the test set.
    A `joint` run has one stage, on the sources and the target's examples together. `suite` names
    a HateCheck suite to predict, instead of the target's own.
    """

    recipe: str
    encoder: Encoder = ""
    sources: Annotated[tuple[CorpusId, ...], AfterValidator(lambda s: tuple(sorted(set(s))))] = ()
    target: TargetId
    size: Size = ALL
    seed: Seed = 0
    source_seed: Seed | None = None
    fold: Fold | None = None
    validation_only: bool = False
    joint: Literal[True] | None = None
    suite: str | None = None
    settings: SerializeAsAny[RecipeSettings] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = dict(values)
        values["joint"] = (values.get("sources") and values.get("joint")) or None
        if not values.get("sources") or values["joint"]:
            values["source_seed"] = None
        elif values.get("source_seed") is None:
            values["source_seed"] = values.get("seed", 0)
        recipe, settings = values.get("recipe"), values.get("settings")
        if not isinstance(recipe, str) or recipe not in RECIPES:
            raise ValueError(f"Bad parameter 'recipe': {recipe!r} is not in {list(RECIPES)}.")
        if RECIPES[recipe].settings_class and not isinstance(settings, RecipeSettings):
            encoder = encoders.normalize_name(str(values.get("encoder", "")))
            values["settings"] = build_settings(recipe, encoder, settings or {})
        return values

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        recipe = RECIPES[self.recipe]
        violations = {
            "got settings that are not its own": (
                type(self.settings) is not (recipe.settings_class or NoneType)
            ),
            "needs an encoder": recipe.uses_encoder and not self.encoder,
            "takes no encoder": self.encoder and not recipe.uses_encoder,
            "needs a size above 0": self.size == NONE and not recipe.supports_zero_shot,
            "does not support 'joint'": self.joint and not recipe.supports_joint,
            "needs 'joint' for sources" if recipe.supports_joint else "takes no sources": (
                self.has_intermediate_stage and not recipe.intermediate_recipe
            ),
            "needs 'sources'": recipe.requires_sources and not self.sources,
            "needs two classes": recipe.binary_only and corpus(self.target).n_classes != 2,
        }
        if violation := next(filter(violations.get, violations), None):
            raise ValueError(f"The recipe '{self.recipe}' {violation}.")
        if self.suite and "test" not in corpus(self.suite).given_splits:
            raise ValueError(f"The suite '{self.suite}' has no test split.")
        if self.validation_only and not self.has_validation_split:
            raise ValueError(f"'{self.target}' has no validation split. Hold out a 'fold'.")
        if self.target in self.sources:
            raise ValueError(f"The target '{self.target}' cannot be one of its own sources.")
        if len({corpus(name).n_classes for name in (self.target, *self.sources)}) > 1:
            raise ValueError("The sources and the target must have the same number of classes.")
        return self

    @property
    def neural_settings(self) -> Settings | None:
        """Its settings, if it trains on an encoder."""
        return self.settings if isinstance(self.settings, Settings) else None

    @property
    def has_intermediate_stage(self) -> bool:
        """Whether it starts from an intermediate model."""
        return bool(self.sources) and not self.joint

    @property
    def has_validation_split(self) -> bool:
        """Whether its target has a validation split. With none, the last epoch is tested."""
        return "validation" in corpus(self.target).used_splits

    @property
    def hatecheck(self) -> str | None:
        """The HateCheck suite that this run also predicts, if any."""
        is_eligible = self.size == ALL and self.settings and not self.validation_only
        return (self.suite or corpus(self.target).hatecheck) if is_eligible else None

    @property
    def keeps_epochs(self) -> bool:
        """Whether each epoch's test probabilities are kept, for data maps."""
        is_target_only = not self.sources and not self.validation_only
        return self.size in FRACTIONS and is_target_only and self.has_validation_split

    @property
    def keeps_weights(self) -> bool:
        """Whether its model stays in the cache, so that the attention chapter need not retrain."""
        uses_all_rows = self.keeps_epochs and self.size == ALL and self.fold is None
        return RECIPES[self.recipe].caches_weights and uses_all_rows and self.seed == 0

    @property
    def corpora(self) -> tuple[str, ...]:
        """Every corpus that training it reads."""
        return (*self.sources, self.target, *filter(None, [self.hatecheck]))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that its result depends on. Fields that are unset are left out."""
        fields = self.model_dump(mode="json", exclude={"settings"}, exclude_none=True) | {
            "encoder": encoders.get_identity(self.encoder),
            "corpora": {name: get_fingerprint(name) for name in self.corpora},
        }
        if self.settings:
            fields |= {"settings": self.settings.identity(), "version": self.settings.version}
        return fields

    @cached_property
    def key(self) -> str:
        return paths.compute_digest(self.identity)

    @property
    def weights_path(self) -> Path:
        """The cache path of its model's weights, which may not exist."""
        return paths.get_cache_directory() / "models" / self.key

    def but(self, **changes: Any) -> "Run":
        """A validated copy with some fields changed."""
        return Run(**{name: getattr(self, name) for name in Run.model_fields} | changes)

    def __str__(self) -> str:
        stages = [*filter(None, ["+".join(self.sources)]), f"{self.target} {self.size}"]
        fold = "" if self.fold is None else f", fold {self.fold}"
        return f"{(' with ' if self.joint else ' then ').join(stages)}{fold}, seed {self.seed}"
