"""The `adapt` recipe: a source probe, self-training on unlabelled texts, then a Bayesian update.

The constants were chosen on the training and validation splits of `en`, `de`, `ar` and `hr`.
"""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.linear_model import Ridge

from oxl.training.calibration import Calibration
from oxl.training.estimator import FitParams, History, Inputs
from oxl.training.probe import ProbeEstimator
from oxl.training.selection import select_rows
from oxl.training.settings import SvmSettings
from oxl.training.stacking import HeldOut, Stack, StackEstimator
from oxl.training.svm import CharacterSvm, NgramFeatures

SCALER_PRIOR_COUNT, SELF_TRAINING_PRIOR_COUNT = 30, 500
"""The number of target texts at which each unsupervised step has half of its full weight."""
RIDGE_PENALTY, NGRAM_WEIGHT, PROBE_DISCOUNT = 5.0, 6.5, 0.6
PRIOR_PREVALENCE, THRESHOLD_FACTOR = 0.25, 0.7
CLASS_WEIGHT_BIAS = 0.5
"""The log-odds that the class weights add to the output of the source probe."""
PRIOR_DEVIATIONS = {"ngrams": 2.0, "states": 4.0, "slope": 0.22, "bias": 0.45}
"""The standard deviation of the Gaussian prior on each block of weights."""


class Adapter:
    """A logistic regression on `texts`, whose prior mean is the self-trained source probe.

    `sample_size` is the number of `texts` that are a random sample of the target. It sets the
    weight of the two unsupervised steps: standardisation and self-training.
    """

    def __init__(
        self,
        probe: ProbeEstimator,
        weights: Any,
        texts: Sequence[str],
        states: Inputs,
        sample_size: int,
    ) -> None:
        self.probe, self.head = probe, probe.build_module(2, [], weights)
        self.sample_weight = sample_size / (sample_size + SCALER_PRIOR_COUNT)
        self._adapt_scaler(states)
        pooled, scores = self._pool_states(states)
        bias = weights["bias"].diff().item() - CLASS_WEIGHT_BIAS
        ngrams = NgramFeatures(texts, SvmSettings(), "")
        ((counts, _, tfidf),) = ngrams.fit_blocks(np.arange(len(texts)))
        self.ngrams = ngrams.character_vectorizer.get_feature_names_out().tolist()
        self.idf, vectors = tfidf.idf_, tfidf.transform(counts)

        # Self-training: the n-gram weights are fitted to the probe's sharpened probabilities.
        ridge = Ridge(RIDGE_PENALTY, tol=1e-2).fit(vectors, special.expit(2 * (scores + bias)))
        confidence = sample_size / (sample_size + SELF_TRAINING_PRIOR_COUNT)
        self.ngram_weights = NGRAM_WEIGHT * confidence * ridge.coef_
        self.probe_weight = 1 - PROBE_DISCOUNT * confidence
        logits = self.probe_weight * scores + vectors @ self.ngram_weights
        self.mean_logit, self.mean_state = logits.mean(), pooled.mean(axis=0)
        self.prior_logits = logits - self.mean_logit + scores.mean() + bias
        blocks = (
            vectors,
            (pooled - self.mean_state) / pooled.shape[1] ** 0.5,
            logits[:, None] - self.mean_logit,
            np.ones((len(texts), 1)),
        )
        self.deviations = np.repeat([*PRIOR_DEVIATIONS.values()], [b.shape[1] for b in blocks])
        # A small vocabulary makes unrelated texts look similar, because `vectors` have unit length.
        self.deviations[: len(self.ngrams)] *= confidence**0.5
        self.features = sparse.hstack(list(map(sparse.csr_array, blocks)))

    def _adapt_scaler(self, states: Inputs) -> None:
        """Move the head's feature means and deviations from the sources' to those of `states`."""
        head = self.head
        source_mean, source_deviation = -head.shift / head.scale, 1 / head.scale
        head.fit_scaler(states)
        mean = source_mean.lerp(-head.shift / head.scale, self.sample_weight)
        head.scale = 1 / source_deviation.lerp(1 / head.scale, self.sample_weight)
        head.shift = -mean * head.scale

    @torch.no_grad()
    def _pool_states(self, states: Inputs) -> tuple[NDArray, NDArray]:
        """Return each text's pooled state, averaged over the queries, and its log-odds - bias."""
        head = self.head
        queries, harmless, offensive = head.weight.unflatten(0, (-1, 3)).unbind(1)
        queries, texts = queries * head.scale, (torch.from_numpy(text).float() for text in states)
        pooled = torch.stack([(queries @ tokens.T).softmax(-1) @ tokens for tokens in texts])
        pooled = pooled * head.scale + head.shift
        scores = pooled.flatten(1) @ (offensive - harmless).flatten()
        return pooled.mean(1).numpy(), scores.double().numpy()

    def fit_weights(self, rows: NDArray, labels: NDArray) -> NDArray:
        """Return the posterior mode minus the prior mean, given the `labels` of `rows`."""
        weights = np.zeros(self.features.shape[1])
        if not len(rows):
            return weights
        columns, offsets = np.unique(self.features[rows].indices), self.prior_logits[rows]
        features = self.features[rows][:, columns] @ sparse.diags_array(self.deviations[columns])

        def compute_loss(values: NDArray) -> tuple[float, NDArray]:
            logits = features @ values + offsets
            loss = (np.logaddexp(0, logits) - labels * logits).sum() + values @ values / 2
            return loss, (special.expit(logits) - labels) @ features + values

        solution = optimize.minimize(
            compute_loss, weights[columns], method="L-BFGS-B", jac=True, tol=1e-5
        )
        weights[columns] = solution.x * self.deviations[columns]
        if len(set(labels)) == 1:  # a single class gives no estimate of the prevalence
            weights[-1] -= (self.features @ weights).mean()
        return weights

    def predict_proba(self, weights: NDArray) -> tuple[NDArray, float]:
        """Return each text's probability, and the threshold.

        The threshold approximates that of `select_threshold`, and is stable for few texts.
        """
        probabilities = special.expit(self.prior_logits + self.features @ weights)
        prevalence = np.interp(self.sample_weight, (0, 1), (PRIOR_PREVALENCE, probabilities.mean()))
        return probabilities, round(THRESHOLD_FACTOR * float(prevalence) ** 0.5, 3)

    def predict_held_out(self, rows: NDArray, labels: NDArray, folds: list[NDArray]) -> HeldOut:
        """Predict each of `rows` without the labels of its fold. `folds` index into `rows`."""
        probabilities, thresholds = np.empty((2, len(rows)))
        for fold in folds:
            weights = self.fit_weights(np.delete(rows, fold), np.delete(labels, fold))
            all_probabilities, thresholds[fold] = self.predict_proba(weights)
            probabilities[fold] = all_probabilities[rows[fold]]
        return HeldOut(np.arange(len(rows)), probabilities, probabilities >= thresholds)

    @torch.no_grad()
    def export_stack(self, weights: NDArray) -> Stack:
        """Return the prior mean plus `weights`, as a probe and a linear model of n-grams."""
        ngrams, states, (slope, bias) = np.split(weights, [len(self.ngrams), -2])
        states, head = states / len(states) ** 0.5, copy.deepcopy(self.head)
        by_query = head.weight.unflatten(0, (-1, 3))
        by_query[:, 1:] *= (1 + slope) * self.probe_weight
        by_query[:, 2] += torch.from_numpy(states / len(by_query))
        head.bias.zero_()
        ngrams = ngrams + (1 + slope) * self.ngram_weights
        bias += self.prior_logits.mean() - (1 + slope) * self.mean_logit - self.mean_state @ states
        members = (
            replace(self.probe.export_ensemble([]), heads=[head]),
            CharacterSvm(SvmSettings(), self.ngrams, self.idf, ngrams, 0.0),
        )
        probabilities, threshold = self.predict_proba(weights)
        calibration = Calibration(weights=(1, 1), bias=bias, threshold=threshold)
        if len(probabilities) >= SCALER_PRIOR_COUNT:
            mean_scores = (special.logit(probabilities) - bias) / len(members)
            calibration = calibration.fit_tail(np.column_stack([mean_scores] * len(members)))
        return Stack(members, calibration)


class AdaptEstimator(StackEstimator):
    """Adapts to the texts of `FitParams.pool`, and reads its labels only for the selected rows."""

    def __init__(self, settings: Any, encoder: str) -> None:
        super().__init__(settings, encoder)
        self._adapters: dict[int, Adapter] = {}  # shared by the copies that a job fits

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self:
        assert params.pool
        start_time, texts = time.monotonic(), params.pool.inputs[0][0]
        if (key := id(texts)) not in self._adapters:
            states, head = self.states.load_or_encode(texts), params.initial_weights
            self._adapters[key] = Adapter(self._probe, head, texts, states, len(texts))
        adapter, round_size = self._adapters[key], self.settings.round_size
        rows = np.array([] if round_size else [row for _, row in inputs], dtype=int)
        weights = adapter.fit_weights(rows, params.pool.labels[rows])
        while (count := min(round_size, len(labels) - len(rows))) > 0:
            probabilities, threshold = adapter.predict_proba(weights)
            margins = special.logit(probabilities) - special.logit(threshold)
            candidates = np.delete(np.arange(len(texts)), rows)
            rows = np.append(rows, select_rows(texts, margins, candidates, count, params.seed))
            weights = adapter.fit_weights(rows, params.pool.labels[rows])
        self.stack = adapter.export_stack(weights)
        self.history = History(seconds=time.monotonic() - start_time)
        return self
