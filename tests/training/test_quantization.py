import json

import numpy as np
import pytest
import torch
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from oxl.training import quantization
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.probe import ProbeEnsemble, ProbeEstimator
from oxl.training.settings import ProbeSettings

CPU = torch.device("cpu")
TEXTS = ["", "Čaša možda Müll", *(text for text, _ in toy.rows("toy-de")[:40]), "idea " * 400]
pytestmark = pytest.mark.skipif(not quantization.is_enabled(CPU), reason="no int8 kernels")


def build_ensemble(directory, family="bert"):
    encoder = PretrainedEncoder(toy.write_encoder(directory, family))
    probe = ProbeEstimator(encoder, ProbeSettings(layer=2), CPU)
    probe.module = probe.build_module(2, probe.transform(TEXTS), None)
    return probe.export_ensemble([probe])


@settings(deadline=None, max_examples=20, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 200), st.integers(1, 70), st.floats(0, 1e4))
def test_the_error_is_within_the_rounding_bound(row_count, input_size, output_size, magnitude):
    torch.manual_seed(0)
    layer = torch.nn.Linear(input_size, output_size).requires_grad_(False)
    inputs, weight = torch.randn(row_count, input_size) * magnitude, layer.weight
    input_error = inputs.abs().amax(1, keepdim=True) / 254
    weight_error = weight.abs().amax(1) / 126
    bound = input_error * weight.abs().sum(1)
    bound += (inputs.abs() + input_error).sum(1, keepdim=True) * weight_error
    assert ((quantization.Int8Linear(layer)(inputs) - layer(inputs)).abs() <= bound + 1e-6).all()


def test_the_largest_products_do_not_saturate():
    layer = torch.nn.Linear(256, 64).requires_grad_(False)
    layer.weight.fill_(1)
    inputs = torch.ones(64, 256)
    torch.testing.assert_close(quantization.Int8Linear(layer)(inputs), layer(inputs))


@pytest.mark.parametrize("family", ["bert", "distilbert", "xlm-roberta"])
def test_int8_scores_are_near_float32_and_independent_of_the_batch(tmp_path, family):
    exact = build_ensemble(tmp_path, family)
    quantized = ProbeEnsemble(exact.states, exact.heads, int8=True)
    scores = quantized.decision_function(TEXTS)
    assert 1e-4 < np.abs(scores - exact.decision_function(TEXTS)).max() < 0.05
    single_scores = [quantized.decision_function([text])[0] for text in TEXTS]
    assert scores == pytest.approx(single_scores, abs=1e-5)
    assert np.array_equal(quantized.score_with_cache(TEXTS), exact.score_with_cache(TEXTS))


def test_only_a_validated_encoder_is_quantized_and_its_entry_records_that(tmp_path, monkeypatch):
    exact = build_ensemble(tmp_path / "encoder")
    assert not exact.int8
    monkeypatch.setattr(quantization, "VALIDATED_ENCODERS", [exact.states.encoder.name])
    quantized = build_ensemble(tmp_path / "encoder")
    scores = quantized.decision_function(TEXTS)
    entry = json.loads(json.dumps(quantized.save(directory := tmp_path / "model")))
    assert np.array_equal(ProbeEnsemble.load(directory, entry).decision_function(TEXTS), scores)

    float32_scores = ProbeEnsemble(quantized.states, quantized.heads).decision_function(TEXTS)
    assert not np.array_equal(scores, float32_scores)
    earlier_entry = {name: value for name, value in entry.items() if name != "int8"}
    earlier_model = ProbeEnsemble.load(directory, earlier_entry)
    assert np.array_equal(earlier_model.decision_function(TEXTS), float32_scores)
    monkeypatch.setenv("OXL_PRECISION", "float32")
    assert np.array_equal(quantized.decision_function(TEXTS), float32_scores)
