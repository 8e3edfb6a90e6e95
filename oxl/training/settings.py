"""Each recipe's hyper-parameters."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from oxl import encoders
from oxl.errors import FrozenConfig


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


NonBooleanInt = Annotated[int, BeforeValidator(_reject_boolean)]
NonBooleanFloat = Annotated[float, BeforeValidator(_reject_boolean)]
Encoder = Annotated[str, AfterValidator(encoders.normalize_name)]


class RecipeSettings(FrozenConfig):
    """The base class of every recipe's settings. They are hashed into a run's key."""

    version: ClassVar[int] = 1
    """Increment it when the recipe's output changes. That invalidates its stored runs."""

    added_later: ClassVar[dict[str, Any]] = {}
    """Each setting that is newer than some stored runs, with the value that they had in effect.

    At that value the setting is left out of a run's key, so those runs are still found.
    """

    def identity(self) -> dict[str, Any]:
        """Return the settings that are hashed into a run's key."""
        return {
            name: value
            for name, value in self.model_dump().items()
            if (name, value) not in self.added_later.items()
        }


class Settings(RecipeSettings):
    """The training loop's settings. The defaults are those of Pelicon et al."""

    added_later: ClassVar[dict[str, Any]] = {"resample": 0.0}

    epochs: NonBooleanInt = Field(4, ge=1, le=1000)
    batch_size: NonBooleanInt = Field(16, ge=1, le=4096)
    learning_rate: NonBooleanFloat = Field(2e-5, gt=0)
    weight_decay: NonBooleanFloat = Field(0.01, ge=0)
    warmup: NonBooleanFloat = Field(0.1, ge=0, le=1)
    max_tokens: NonBooleanInt = Field(256, ge=4, le=8192)
    min_steps: NonBooleanInt = Field(0, ge=0, le=1_000_000)
    class_weight: NonBooleanFloat = Field(0.0, ge=0, le=1)
    resample: NonBooleanFloat = Field(0.0, ge=0, le=1)

    def count_passes(self, n_train: int) -> int:
        """The passes over the data per epoch: more than one if `min_steps` requires it."""
        steps = self.epochs * -(-n_train // self.batch_size)
        return max(1, -(-self.min_steps // steps))

    def count_steps(self, n_train: int) -> int:
        """The number of updates in a whole training."""
        return (
            self.epochs * self.count_passes(n_train) * -(-n_train // self.batch_size)
            if n_train
            else 0
        )


class ProbeSettings(Settings):
    """The probe's defaults were chosen on validation data: see the appendix on tuning."""

    added_later: ClassVar = Settings.added_later | {"pooling": "attention", "per_language": False}

    learning_rate: NonBooleanFloat = Field(1e-3, gt=0)
    min_steps: NonBooleanInt = Field(200, ge=0, le=1_000_000)
    class_weight: NonBooleanFloat = Field(0.5, ge=0, le=1)
    layer: NonBooleanInt | None = Field(None, ge=1)
    queries: NonBooleanInt = Field(4, ge=1, le=256)
    dropout: NonBooleanFloat = Field(0.2, ge=0, lt=1)
    pooling: Literal["attention", "mean", "max", "first"] = "attention"
    per_language: bool = False

    @property
    def probe_settings(self) -> dict[str, Any]:
        """The settings without those that a subclass adds."""
        return self.model_dump(include=set(ProbeSettings.model_fields))

    def resolve_layer(self, layers: int) -> int:
        """The layer that is read: `layer`, or else the one two thirds of the way up."""
        return self.layer or max(1, round(layers * 2 / 3))


class StackSettings(ProbeSettings):
    """A probe on the run's encoder and on each of `more`, with the character SVM.

    The probes share the other settings, except that `layer` is for the run's encoder alone.
    """

    per_language: Literal[False] = False
    more: tuple[Encoder, ...] = Field((), max_length=10)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"more": list(map(encoders.get_identity, self.more))}


class AdaptSettings(ProbeSettings):
    """The settings of the source probe, which has more regularisation than the default probe.

    With a `round_size`, `oxl select` chooses the labelled rows, that many at a time.
    """

    per_language: Literal[False] = False
    pooling: Literal["attention"] = "attention"
    epochs: NonBooleanInt = Field(2, ge=1, le=1000)
    batch_size: NonBooleanInt = Field(64, ge=1, le=4096)
    learning_rate: NonBooleanFloat = Field(2e-3, gt=0)
    dropout: NonBooleanFloat = Field(0.5, ge=0, lt=1)
    round_size: NonBooleanInt = Field(0, ge=0)


class FinetuneSettings(Settings):
    """The paper's protocol. With `dropout` unset, the encoder keeps its own rates.

    `float32` rules out mixed precision on any device.
    """

    added_later: ClassVar = Settings.added_later | {"frozen": 0, "float32": False}

    dropout: NonBooleanFloat | None = Field(None, ge=0, lt=1)
    frozen: NonBooleanInt = Field(0, ge=0)
    float32: bool = False


class SetfitSettings(FinetuneSettings):
    """Each text gets `pairs` same-class pairs, and as many different-class pairs."""

    epochs: NonBooleanInt = Field(1, ge=1, le=1000)
    pairs: NonBooleanInt = Field(20, ge=1, le=1000)


class SvmSettings(RecipeSettings):
    """Each kind of feature is off at 0. By default the SVM reads character 2- to 5-grams."""

    words: NonBooleanInt = Field(0, ge=0, le=5)
    characters: NonBooleanInt = Field(5, ge=0, le=8)
    bpe: NonBooleanInt = Field(0, ge=0, le=100_000)
    lowercase: bool = True
    stop_words: bool = False
    stem: bool = False
    lemmatise: bool = False
    c: NonBooleanFloat = Field(1.0, gt=0, le=1000)
    class_weight: NonBooleanFloat = Field(1.0, ge=0, le=1)

    @model_validator(mode="after")
    def _require_features(self) -> Self:
        if not (self.words or self.characters or self.bpe):
            raise ValueError("The SVM needs one of 'words', 'characters' and 'bpe' above 0.")
        return self
