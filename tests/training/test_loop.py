from itertools import chain

import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st

from oxl import OxlError
from oxl.training import checkpoints, loop
from oxl.training.finetune import FinetuneEstimator
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.probe import ProbeEstimator, ProbeHead
from oxl.training.settings import FinetuneSettings, ProbeSettings

CPU = torch.device("cpu")
LENGTHS = st.lists(st.integers(1, 3000), min_size=1, max_size=40)


class Interrupted(Exception):
    pass


@pytest.fixture(
    params=[ProbeSettings(min_steps=0, learning_rate=0.05), FinetuneSettings(learning_rate=3e-3)],
    ids=["probe", "finetune"],
)
def train(request, tiny_encoder_path):
    """Trains a new module for 4 epochs of 5 steps, and returns it with its history."""
    is_probe = isinstance(request.param, ProbeSettings)
    estimator_class = ProbeEstimator if is_probe else FinetuneEstimator
    estimator = estimator_class(PretrainedEncoder(tiny_encoder_path), request.param, CPU)
    texts, labels = zip(*toy.rows("toy-de")[:120], strict=True)
    examples = loop.Examples(
        estimator.transform(texts), (np.array(labels) == "OFF").astype(np.int64)
    )
    held_out = examples.take(np.arange(70, 120))

    def fit(seed=0, **options):
        loop.seed_torch(CPU, seed)
        subset = examples.take(np.arange(70))
        module = estimator.build_module(2, subset.inputs, None)
        history = loop.fit(
            module, subset, request.param, seed, held_out, held_out.inputs, **options
        )
        return loop.predict(module, held_out.inputs), history

    return fit


@pytest.mark.parametrize("last_step", [1, 5, 13, 20])
def test_an_interrupted_training_resumes_to_the_same_result(
    train, tmp_path, monkeypatch, last_step
):
    def interrupt(step):
        if step == last_step:
            raise Interrupted

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    expected, uninterrupted = train()
    with pytest.raises(Interrupted):
        train(checkpoint=tmp_path / "state", on_step=interrupt)
    steps = []
    actual, resumed = train(checkpoint=tmp_path / "state", on_step=steps.append)
    assert steps == list(range(last_step + 1, 21))
    assert np.array_equal(actual, expected)
    assert np.array_equal(resumed.tracked_probabilities, uninterrupted.tracked_probabilities)
    assert (resumed.scores, resumed.best_epoch) == (uninterrupted.scores, uninterrupted.best_epoch)


def test_the_best_epoch_by_validation_is_kept(train, monkeypatch):
    scores = iter([0.5, 0.8, 0.8, 0.6])
    monkeypatch.setattr(loop.metrics, "score", lambda *_: next(scores))
    probabilities, history = train()
    assert history.best_epoch == 2
    assert np.array_equal(probabilities, history.tracked_probabilities[1])
    assert not np.array_equal(probabilities, history.tracked_probabilities[3])


def test_the_seed_determines_a_training(train):
    first, other, again = (train(seed)[0] for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_corrupt_checkpoint_is_named(tmp_path):
    (tmp_path / "state").write_bytes(b"half a file")
    with pytest.raises(OxlError, match="state is corrupt"):
        checkpoints.read_tensors(tmp_path / "state")


@given(st.integers(1, 7000), st.integers(0, 500))
def test_a_small_training_set_gets_enough_steps_and_no_more(n_train, min_steps):
    settings = ProbeSettings(min_steps=min_steps)
    unpadded_steps = ProbeSettings(min_steps=0).count_steps(n_train)
    assert (
        max(min_steps, unpadded_steps)
        <= settings.count_steps(n_train)
        <= min_steps + unpadded_steps
    )


@given(LENGTHS, st.integers(1, 5000))
def test_micro_batches_contain_each_text_once(lengths, max_size):
    micro_batches = [
        lengths[micro_batch] for micro_batch in loop._split_micro_batches(lengths, max_size)
    ]
    assert list(chain(*micro_batches)) == lengths
    assert all(
        len(micro_batch) == 1 or 0 < sum(micro_batch) <= max_size for micro_batch in micro_batches
    )


@given(LENGTHS)
def test_length_sorted_batches_contain_each_text_once(lengths):
    rows = chain(*loop.batch_by_length([range(length) for length in lengths]))
    assert sorted(rows) == list(range(len(lengths)))


def test_resampling_draws_the_classes_equally_and_anew_each_epoch():
    labels = np.repeat([0, 1, 2], [1400, 160, 40])
    settings = ProbeSettings(resample=1, epochs=2)
    trainer = loop.Trainer(ProbeHead(4, 3, settings), loop.Examples([], labels), settings, seed=0)
    first, second = np.concatenate(list(trainer.generate_batches())).reshape(2, -1)
    assert np.bincount(labels[first]) / len(labels) == pytest.approx([1 / 3] * 3, abs=0.04)
    assert set(first) != set(second)
