"""Active learning: selecting the texts whose labels are expected to help a model most."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oxl.training.settings import SvmSettings
from oxl.training.svm import NgramFeatures

SHORTLIST_FACTOR, SAMPLE_FACTOR, BLOCK_SIZE = 8, 6, 64
NOISE_VARIANCE = 1.25
"""The variance of a label, relative to the prior variance of a text's log-odds."""


def select_rows(
    texts: Sequence[str], margins: NDArray, candidates: NDArray, count: int, seed: int
) -> NDArray:
    """Return `count` of the indices `candidates` that are uncertain, representative and diverse.

    `margins` has each text's log-odds minus those of the threshold. The shortlist is a sample of
    the smallest absolute margins. It is split into blocks, so that time is linear in `count`.
    """
    order = np.argsort(np.abs(margins[candidates]), kind="stable")[: SHORTLIST_FACTOR * count]
    shortlist = np.random.RandomState(seed).permutation(candidates[order])[: SAMPLE_FACTOR * count]
    ngrams = NgramFeatures([texts[row] for row in shortlist], SvmSettings(), "")
    ((counts, _, tfidf),) = ngrams.fit_blocks(indices := np.arange(len(shortlist)))
    vectors, block_count, selected = tfidf.transform(counts), -(-count // BLOCK_SIZE), []
    for start in range(block_count):
        block = indices[start::block_count]
        covariance = (vectors[block] @ vectors[block].T).toarray()
        is_selected = np.zeros(len(block), dtype=bool)
        for _ in range(start, count, block_count):
            # In a Gaussian process, `gains` is the total variance that each label would remove.
            variances = covariance.diagonal() + NOISE_VARIANCE
            gains = (covariance**2).sum(axis=0) / variances
            best = np.where(is_selected, -1, gains).argmax()
            covariance -= np.outer(covariance[best], covariance[best]) / variances[best]
            is_selected[best] = True
            selected.append(block[best])
    return shortlist[selected]
