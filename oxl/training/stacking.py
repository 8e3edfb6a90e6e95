"""Stacking: a calibration of its members' out-of-fold scores. An SVM alone imports no torch."""

import copy
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from oxl.errors import OxlError
from oxl.files import Labelled
from oxl.training.calibration import Calibration, cross_calibrate, fit_calibration, split_folds
from oxl.training.estimator import Examples, FitParams, FittedModel, History, Inputs
from oxl.training.registry import RECIPES, Recipe, build_settings
from oxl.training.settings import ProbeSettings


@dataclass(frozen=True)
class Member:
    """An unfitted estimator, and its inputs for every row of `data`."""

    recipe: Recipe
    estimator: Any
    data: Labelled
    examples: Examples
    initial_weights: dict[str, Any] | None = None

    @classmethod
    def from_recipe(
        cls,
        name: str,
        data: Labelled,
        encoder: str = "",
        overrides: dict[str, Any] | None = None,
        initial_weights: dict[str, Any] | None = None,
    ) -> Self:
        settings = build_settings(name, encoder, overrides or {})
        estimator = RECIPES[name].build_estimator(settings, encoder)
        examples = Examples(estimator.transform(data.texts), data.labels)
        return cls(RECIPES[name], estimator, data, examples, initial_weights)

    def fit(self, rows: NDArray, seed: int, validation: Examples | None = None) -> Any:
        """Return a copy of `estimator` that is fitted on `rows`."""
        train, params = (
            self.examples.take(rows),
            FitParams(len(self.data.classes), seed, self.initial_weights, validation),
        )
        with ExitStack() as contexts:
            if self.recipe.single_threaded:
                from oxl.training.hardware import use_single_thread

                contexts.enter_context(use_single_thread())
            return copy.copy(self.estimator).fit(train.inputs, train.labels, params)

    def score_rows(self, train_rows: NDArray, rows: NDArray, seed: int) -> NDArray:
        """Return the scores of `rows` after a fit on `train_rows`."""
        return self.fit(train_rows, seed).decision_function(self.examples.take(rows).inputs)

    def fit_out_of_fold(
        self, rows: NDArray, folds: list[NDArray], seed: int
    ) -> tuple[FittedModel, NDArray]:
        """Return the model for `rows`, and the concatenated out-of-fold scores of `folds`.

        An encoder is trained only once. The first fold selects its epoch, and alone has scores.
        """
        if self.recipe.trains_encoder:
            train_rows = np.setdiff1d(rows, folds[0])
            if len(set(self.examples.labels[train_rows])) < 2:
                raise OxlError("Fine-tuning holds out a fold. Add texts of the minority class.")
            validation = (
                self.examples.take(folds[0]) if self.estimator.settings.epochs > 1 else None
            )
            model = self.fit(train_rows, seed, validation).export_model()
            return model, model.decision_function(self.data.rows["text"].iloc[folds[0]].tolist())
        estimators = [self.fit(np.setdiff1d(rows, fold), seed) for fold in folds]
        scores = [
            estimator.decision_function(self.examples.take(fold).inputs)
            for estimator, fold in zip(estimators, folds, strict=True)
        ]
        if self.recipe.uses_encoder:
            return self.estimator.export_ensemble(estimators), np.concatenate(scores)
        return self.fit(rows, seed).export_model(), np.concatenate(scores)


def build_members(
    recipe: Recipe,
    data: Labelled,
    encoders: Sequence[str],
    overrides: dict[str, Any],
    initial_weights: dict[str, Any] | None,
) -> list[Member]:
    """`initial_weights` and the `layer` in `overrides` apply only to the first encoder."""
    members = []
    for name, encoder in recipe.list_members(encoders):
        arguments = (encoder, overrides, initial_weights) if encoder else ()
        members.append(Member.from_recipe(name, data, *arguments))
        overrides, initial_weights = {k: v for k, v in overrides.items() if k != "layer"}, None
    return members


@dataclass(frozen=True)
class Stack:
    members: Sequence[FittedModel]
    calibration: Calibration

    def compute_scores(self, texts: Sequence[str]) -> NDArray:
        """Return the `scores` that `Calibration` takes."""
        return np.stack([member.decision_function(texts) for member in self.members], axis=-1)

    def compute_margins(self, texts: Sequence[str]) -> NDArray:
        """Return the log-odds minus those of the threshold. The states of `texts` are cached.

        With over two classes, a margin is at most the gap between the two best offensive classes.
        """
        scores = [getattr(m, "score_with_cache", m.decision_function)(texts) for m in self.members]
        logits = np.sort(self.calibration.compute_class_logits(np.stack(scores, axis=-1)))
        margins = np.logaddexp.reduce(logits, axis=1) - special.logit(self.calibration.threshold)
        return np.column_stack([margins, np.diff(logits[:, -2:])]).min(axis=1)


class HeldOut(NamedTuple):
    """The outputs for `rows` of the training data, from models that did not train on them."""

    rows: NDArray
    probabilities: NDArray
    predictions: NDArray


def fit_stack(
    members: Sequence[Member], data: Labelled, rows: NDArray, seed: int
) -> tuple[Stack, HeldOut]:
    """Fit `members` on `rows`, and calibrate their out-of-fold scores."""
    folds = [rows[fold] for fold in split_folds(data.groups[rows], data.labels[rows], seed)]
    models, columns = zip(*(m.fit_out_of_fold(rows, folds, seed) for m in members), strict=True)
    scores = np.stack(columns, axis=-1)
    scored_rows = np.concatenate(folds)[: len(scores)]
    groups, labels = data.groups[scored_rows], data.labels[scored_rows]
    outputs = cross_calibrate(scores, labels, split_folds(groups, labels, seed))
    return Stack(models, fit_calibration(scores, labels)), HeldOut(scored_rows, *outputs)


class StackEstimator:
    """An input is a list of texts and an index, because states are cached for whole lists.

    All the inputs of one call must come from one list. `fit` uses no validation data.
    """

    def __init__(self, settings: Any, encoder: str) -> None:
        self.settings, self.encoders = settings, [encoder, *getattr(settings, "more", ())]
        probe: Any = RECIPES["probe"].build_estimator(
            ProbeSettings(**settings.probe_settings), encoder
        )
        self._probe, self.states = probe, probe.states

    @classmethod
    def from_settings(cls, settings: ProbeSettings, encoder: str, language_code: str) -> Self:
        return cls(settings, encoder)

    def transform(self, texts: Sequence[str]) -> Inputs:
        return [(texts, row) for row in range(len(texts))]

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self:
        start_time, texts, rows = time.monotonic(), inputs[0][0], np.array([i for _, i in inputs])
        data = Labelled("", pd.DataFrame({"text": texts, "label": 0}))
        data.rows.loc[rows, "label"] = labels
        overrides, weights = self.settings.probe_settings, params.initial_weights
        members = build_members(RECIPES["stack"], data, self.encoders, overrides, weights)
        self.stack: Any = fit_stack(members, data, rows, params.seed)[0]
        self.history = History(0, time.monotonic() - start_time, self.settings.epochs)
        return self

    def predict_proba(self, inputs: Inputs) -> NDArray:
        """The odds are scaled so that the decision threshold is 0.5, as in every recipe."""
        positive = special.expit(self.stack.compute_margins(inputs[0][0]))
        return np.column_stack([1 - positive, positive])[[row for _, row in inputs]]

    def get_provenance(self) -> dict[str, Any]:
        threshold = self.stack.calibration.threshold
        added = {"threshold": threshold, "scikit-learn": version("scikit-learn")}
        return self._probe.get_provenance() | added
