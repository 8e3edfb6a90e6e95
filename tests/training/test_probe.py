import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
import transformers

from oxl import OxlError
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.probe import ProbeEstimator, ProbeHead
from oxl.training.settings import ProbeSettings

CPU = torch.device("cpu")
TEXTS = ["Čaša možda Müll", "", "Well, your idea is fine by me."]


@pytest.mark.parametrize("layer", [1, 2])
@pytest.mark.parametrize("family", ["bert", "distilbert", "xlm-roberta", "electra"])
def test_the_cached_states_are_the_stock_models(tmp_path, monkeypatch, family, layer):
    directory = toy.write_encoder(tmp_path / family, family)
    probe = ProbeEstimator(PretrainedEncoder(directory), ProbeSettings(layer=layer), CPU)
    probe.transform(TEXTS)
    monkeypatch.setattr(PretrainedEncoder, "load_model", None)  # forces a cache hit
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModel.from_pretrained(directory)
    for text, states in zip(TEXTS, probe.transform(TEXTS), strict=True):
        output = model(tokenizer(text, return_tensors="pt").input_ids, output_hidden_states=True)
        assert states == pytest.approx(output.hidden_states[layer][0].detach().numpy(), abs=3e-3)


def test_the_head_is_attention_pooling_into_a_linear_layer():
    random = np.random.default_rng(0)
    texts = [random.normal(3, 2, (length, 8)).astype(np.float16) for length in (1, 7, 4)]
    head = ProbeHead(8, 3, ProbeSettings(queries=2)).eval()
    head.fit_scaler(texts)
    all_tokens = torch.from_numpy(np.concatenate(texts)).float()
    queries, class_weights = head.weight.view(2, 4, 8).split([1, 3], dim=1)
    for text, logits in zip(texts, head.compute_logits(texts), strict=True):
        states = (torch.from_numpy(text) - all_tokens.mean(0)) / all_tokens.std(0)
        pooled = (queries[:, 0] @ states.T).softmax(-1) @ states
        torch.testing.assert_close(
            logits, torch.einsum("qd,qcd->c", pooled, class_weights) + head.bias
        )


def test_a_layer_that_the_encoder_lacks_is_rejected(tiny_encoder_path):
    with pytest.raises(OxlError, match="has 2 layers"):
        ProbeEstimator(PretrainedEncoder(tiny_encoder_path), ProbeSettings(layer=3), CPU)


@pytest.mark.parametrize("missing_files", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_directory_is_rejected(tiny_encoder_path, tmp_path, missing_files):
    directory = shutil.copytree(
        tiny_encoder_path, tmp_path / "part", ignore=shutil.ignore_patterns(missing_files)
    )
    with pytest.raises(OxlError, match=Path(directory).name):
        PretrainedEncoder(str(directory)).preload()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_states_in_mixed_precision_are_near_the_exact_ones(
    tiny_encoder_path, tmp_path, monkeypatch, device
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    exact = np.concatenate(
        ProbeEstimator(PretrainedEncoder(tiny_encoder_path), ProbeSettings(), CPU).transform(TEXTS)
    )
    monkeypatch.setenv("OXL_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr("oxl.training.hardware.uses_mixed_precision", lambda device: True)
    probe = ProbeEstimator(
        PretrainedEncoder(tiny_encoder_path), ProbeSettings(), torch.device(device)
    )
    assert 0 < np.abs(np.concatenate(probe.transform(TEXTS)) - exact).max() < 0.1
