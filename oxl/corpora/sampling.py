"""Subsets and folds that keep the class balance."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

N_FOLDS = 10


def shuffle_stratified(labels: ArrayLike, seed: int) -> NDArray[np.intp]:
    """A random order of the rows in which every slice has the class balance of the whole.

    Its prefixes are therefore nested, stratified subsets.
    """
    labels = np.asarray(labels)
    # NumPy guarantees RandomState's stream across releases, and the stored results rest on it.
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    quantiles = np.empty(len(labels))
    for label in np.unique(labels):
        members = shuffled[labels[shuffled] == label]
        quantiles[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.lexsort((labels, quantiles))


def select_fold_rows(labels: ArrayLike, fold: int) -> NDArray[np.intp]:
    """The rows that one of the `N_FOLDS` stratified folds holds out."""
    return np.sort(np.array_split(shuffle_stratified(labels, seed=0), N_FOLDS)[fold])
