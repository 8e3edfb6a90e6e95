"""Training a classifier on a user's file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from oxl import encoders, metrics, paths
from oxl.classifier import sources
from oxl.classifier.metadata import MIN_CLASS_COUNT, ModelMetadata
from oxl.classifier.model import Classifier
from oxl.classifier.pool import (
    build_adapter,
    compute_text_digest,
    describe_rows,
    read_partly_labelled,
)
from oxl.classifier.windows import MAX_SHORT_LENGTH
from oxl.errors import FrozenConfig, OxlError
from oxl.experiments.costs import ENCODER, MIN_STACK_SIZE
from oxl.experiments.run import Seed
from oxl.files import Labelled
from oxl.training.calibration import select_constrained_threshold, split_folds
from oxl.training.registry import RECIPES
from oxl.training.settings import Encoder, NonBooleanInt
from oxl.training.stacking import HeldOut, build_members, fit_stack

DEFAULT_RECIPE = "stack"
RECIPE_NAMES = tuple(name for name, recipe in RECIPES.items() if recipe.members)
logger = logging.getLogger(__name__)


class TrainingOptions(FrozenConfig):
    recipe: Literal[RECIPE_NAMES]  # type: ignore[valid-type]
    encoder: tuple[Encoder, ...] = Field(max_length=10)
    epochs: NonBooleanInt | None = Field(ge=1, le=1000)
    seed: Seed
    min_precision: float | None = Field(gt=0, le=1)
    min_recall: float | None = Field(gt=0, le=1)

    @model_validator(mode="after")
    def _check_recipe_options(self) -> Self:
        name, recipe = self.recipe, RECIPES[self.recipe]
        if not recipe.uses_encoder and (self.encoder or self.epochs):
            raise ValueError(f"The recipe '{name}' has no encoder and no epochs. Omit them.")
        if len(recipe.members) == 1 < len(self.encoder):
            raise ValueError(f"The recipe '{name}' takes one encoder. 'stack' takes several.")
        return self

    @property
    def encoder_names(self) -> tuple[str, ...]:
        default = "mbert" if RECIPES[self.recipe].trains_encoder else ENCODER
        return tuple(dict.fromkeys(self.encoder)) or (default,)


def train(
    source: Any,
    out: Path | str | None = None,
    recipe: str | None = None,
    encoder: str | Path | Sequence[str] = (),
    epochs: int | None = None,
    seed: int = 0,
    zero_shot: bool = False,
    pool: Any = None,
    classes: bool = False,
    min_precision: float | None = None,
    min_recall: float | None = None,
    **options: Any,
) -> Classifier:
    """Train on a file, a data frame or a data set and, with `out`, save the model there.

    The default starts from those of the book's corpora that are on disk. With few labels it also
    learns from the unlabelled rows of `source` and the texts of `pool`. `zero_shot` reads no label.
    A `recipe` (`stack`, `probe`, `svm` or `finetune`) trains on the labelled rows of `source`
    alone, and so does `classes`, which keeps its own classes. `min_precision` and `min_recall` set
    the threshold. `options` are those of `oxl.files.read`. Only `text` applies to `pool`.
    """
    names = map(str, [encoder] if isinstance(encoder, str | Path) else encoder)
    values: dict = {"encoder": tuple(filter(None, names)), "epochs": epochs, "seed": seed}
    values |= {"min_precision": min_precision, "min_recall": min_recall}
    recipe_name = DEFAULT_RECIPE if recipe is None else recipe
    parsed = TrainingOptions.parse_options(values | {"recipe": recipe_name}, "option")
    spec, encoder_names = RECIPES[recipe_name], parsed.encoder_names
    if any(minimums := (parsed.min_precision, parsed.min_recall)) and (classes or zero_shot):
        raise OxlError("--min-precision and --min-recall take no --classes and no --zero-shot.")
    can_adapt = recipe is None and len(encoder_names) == 1 and not classes
    if not can_adapt and (zero_shot or pool is not None):
        raise OxlError("--zero-shot and --pool take no --recipe or --classes, and one --encoder.")
    if out is not None:
        paths.check_output_directory(Path(out))
    data, pool_texts = _read_training_data(source, pool, zero_shot, classes, options)
    if not can_adapt:
        data.check_trainable()

    corpora = [] if recipe or classes else sources.select_corpora(data)
    overrides, unlabelled_count = {"epochs": parsed.epochs} if parsed.epochs else {}, 0
    if can_adapt and corpora and (len(data.rows) < MIN_STACK_SIZE or not data.is_trainable):
        recipe_name = "adapt"
        adapter, rows = build_adapter(data, pool_texts, corpora, encoder_names[0], overrides)
        stack = adapter.export_stack(adapter.fit_weights(rows, data.labels))
        folds = split_folds(data.groups, data.labels, parsed.seed)
        held_out = adapter.predict_held_out(rows, data.labels, folds)
        unlabelled_count = len(adapter.prior_logits) - len(set(rows))
    else:
        unused = f" The recipe '{recipe_name}' does not use the unlabelled rows."
        logger.info(f"Training on {len(data.rows):,} texts.{unused * bool(data.unlabelled)}")
        weights = sources.load_head_weights(encoder_names[0], corpora) if corpora else None
        members = build_members(spec, data, encoder_names, overrides, weights)
        stack, held_out = fit_stack(members, data, np.arange(len(data.rows)), parsed.seed)

    threshold = stack.calibration.threshold
    if any(minimums):
        labels = data.labels[held_out.rows]
        threshold = select_constrained_threshold(held_out.probabilities, labels, *minimums)
        held_out = held_out._replace(predictions=held_out.probabilities >= threshold)
    lengths = list(map(len, data.texts + pool_texts * bool(unlabelled_count)))
    metadata = ModelMetadata(
        recipe=recipe_name,
        sources={name: sources.format_attribution(name) for name in corpora},
        unlabelled=unlabelled_count,
        max_whole_length=max(MAX_SHORT_LENGTH, int(np.quantile(lengths, 0.99))),
        own_classes=data.classes if classes else (),
        **_build_training_metadata(parsed, data),
        **_score_held_out(held_out, data),
    )
    classifier = Classifier(stack.members, stack.calibration, metadata).with_threshold(threshold)
    if out is not None:
        classifier.save(out)
    return classifier


def _read_training_data(
    source: Any, pool: Any, zero_shot: bool, classes: bool, options: dict[str, Any]
) -> tuple[Labelled, list[str]]:
    """Return the rows of `source`, and the texts of `pool` or, with no `pool`, of `source`."""
    data = read_partly_labelled(source, not zero_shot, classes, **options)
    logger.info(describe_rows(data))
    if not (data.texts or zero_shot):
        raise OxlError(
            f"{data.name} has no label. If one of its columns holds labels, give that with "
            "--label. To train with no labels, add --zero-shot."
        )
    if pool is None:
        return data, [*data.texts, *data.unlabelled.values()]
    pool_data = read_partly_labelled(pool, False, text=options.get("text"))
    logger.info(describe_rows(pool_data))
    pool_texts = list(pool_data.unlabelled.values())
    unlabelled = dict(enumerate([*data.unlabelled.values(), *pool_texts]))
    return replace(data, unlabelled=unlabelled), pool_texts


def _build_training_metadata(options: TrainingOptions, data: Labelled) -> dict[str, Any]:
    """Return the fields of `ModelMetadata` that follow from the options and the labelled rows."""
    recipe = RECIPES[options.recipe]
    libraries = ["oxl", "scikit-learn", *["torch", "transformers"] * recipe.uses_encoder]
    return {
        "members": tuple(
            f"{name} on {encoders.get_identity(encoder)}" if encoder else "character n-grams"
            for name, encoder in recipe.list_members(options.encoder_names)
        ),
        "rows": len(data.rows),
        "offensive": int((data.labels > 0).sum()),
        "labelled_digests": sorted(set(map(compute_text_digest, data.texts))),
        "seed": options.seed,
        "text_column": data.layout["text"] if data.layout["header"] else None,
        "labels": data.layout["labels"],
        "versions": {name: version(name) for name in libraries},
    }


def _score_held_out(held_out: HeldOut, data: Labelled) -> dict[str, Any]:
    """Return the `held_out` fields of `ModelMetadata`."""
    groups, labels = data.groups[held_out.rows], data.labels[held_out.rows]
    distinct_counts = [len(set(groups[labels == label])) for label in range(len(data.classes))]
    confusion = metrics.confusion(labels, held_out.predictions, len(data.classes))
    has_score = min(distinct_counts) >= MIN_CLASS_COUNT
    return {
        "held_out": len(labels),
        "held_out_f1": float(metrics.macro_f1(confusion)) if has_score else None,
        "held_out_confusion": confusion.tolist(),
        "held_out_distinct": distinct_counts,
    }
