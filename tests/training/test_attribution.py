import numpy as np
import pytest
import torch
import transformers

from oxl.experiments import Run, executor
from oxl.training import attribution
from oxl.training.export import export_to_transformers

TEXT = "Well, your idea is rubbish."


@pytest.fixture
def estimator(tiny_encoder_path):
    settings = {"learning_rate": 0.002, "epochs": 2, "batch_size": 8}
    return executor.load_trained_model(
        Run(recipe="finetune", encoder=tiny_encoder_path, target="toy-en", settings=settings)
    )


def test_attention_is_the_fine_tuned_models_without_special_tokens(estimator, tiny_encoder_path):
    rows = attribution.compute_attention(estimator, [TEXT])
    last = [row for row in rows if row[1] == "layer-2"]
    tokens = transformers.AutoTokenizer.from_pretrained(tiny_encoder_path).tokenize(TEXT)
    assert [TEXT[start:end] for _, _, start, end, _ in last] == tokens

    reference = export_to_transformers(
        estimator.module, estimator.encoder, estimator.transform([TEXT])
    )
    reference.set_attn_implementation("eager")
    ids = torch.from_numpy(estimator.transform([TEXT])[0])[None]
    heads = reference(ids, output_attentions=True).attentions[1][0].detach().numpy()
    assert [row[4] for row in last] == pytest.approx(heads.mean(1).max(0)[1:-1], abs=1e-5)


def test_importance_is_the_decrease_without_each_word(estimator):
    baseline, *words = attribution.compute_word_importance(estimator, [TEXT])
    expected = estimator.predict_proba(estimator.transform([TEXT, "Well, your idea is"]))[:, 1]
    assert baseline[4] == pytest.approx(expected[0], abs=1e-5)
    assert words[-1][4] == pytest.approx(expected[0] - expected[1], abs=1e-5)
    assert np.argmax([word[4] for word in words]) == 4
