"""The `setfit` recipe: contrastive fine-tuning, then a logistic regression on the embeddings."""

import time

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cosine_similarity, mse_loss

from oxl.errors import OxlError
from oxl.training.estimator import Examples, FitParams, History
from oxl.training.finetune import FinetuneEstimator
from oxl.training.loop import Trainer, map_batches
from oxl.training.sequence_classifier import SequenceClassifier
from oxl.training.settings import SetfitSettings


def sample_pairs(labels: NDArray, pair_count: int, seed: int) -> Examples:
    """Sample `pair_count` same-class (label 1) and different-class (label 0) pairs per row."""
    random, pairs = np.random.RandomState(seed), []
    for row, label in enumerate(labels):
        for candidates in (np.flatnonzero(labels == label), np.flatnonzero(labels != label)):
            pairs += [np.array([row, other]) for other in random.choice(candidates, pair_count)]
    return Examples(pairs, np.array([int(labels[a] == labels[b]) for a, b in pairs]))


class ContrastiveTrainer(Trainer):
    """Minimizes the squared error between a pair's cosine similarity and its label."""

    def __init__(
        self, module: SequenceClassifier, train: Examples, settings: SetfitSettings, seed: int
    ) -> None:
        super().__init__(module, sample_pairs(train.labels, settings.pairs, seed), settings, seed)
        self.embed, self.texts = module.embed, train.inputs

    def backward(self, rows: NDArray) -> None:
        # A text that occurs in several of the batch's pairs is encoded once.
        unique, inverse = np.unique([self.train.inputs[row] for row in rows], return_inverse=True)
        embeddings = self.embed(*self.module.pack_batch([self.texts[row] for row in unique]))
        first, second = embeddings[torch.from_numpy(inverse.reshape(-1, 2).T)]
        mse_loss(cosine_similarity(first, second), self.labels[rows].float()).backward()


class SetfitEstimator(FinetuneEstimator):
    def _train_module(self, train: Examples, params: FitParams) -> History:
        if len(set(train.labels)) < 2:
            raise OxlError("'setfit' needs examples of both classes. Use a larger size.")
        module, start_time = self.module, time.monotonic()
        trainer = ContrastiveTrainer(module, train, self.settings, params.seed)
        for step, rows in enumerate(trainer.generate_batches()):
            trainer.update(step, rows)
        module.eval()
        embeddings = np.empty((len(train.labels), module.head.in_features))
        map_batches(lambda batch: module.embed(*module.pack_batch(batch)), train.inputs, embeddings)
        regression = LogisticRegression(max_iter=1000).fit(embeddings, train.labels)
        with torch.no_grad():
            module.head.weight.copy_(torch.from_numpy(regression.coef_ * [[0], [1]]))
            module.head.bias.copy_(torch.from_numpy(regression.intercept_ * [0, 1]))
        return History(trainer.step_count, time.monotonic() - start_time, self.settings.epochs)
