"""The training loop in `notebooks/scratch.ipynb` computes what oxl's `finetune` recipe does."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from notebook_cells import execute_cells

from oxl.corpora import splits
from oxl.experiments import Run, Store, obtain
from oxl.training.model import finetune

pytestmark = pytest.mark.slow

# With these rates, a wrong schedule or weight decay changes the weights by more than the tolerance.
SETTINGS = {"epochs": 3, "learning_rate": 1e-3, "weight_decay": 0.5, "max_tokens": 12}


@pytest.fixture
def encoder_path(tiny_encoder_path, tmp_path):
    """The tiny encoder without dropout: the two loops draw different dropout masks."""
    path = shutil.copytree(tiny_encoder_path, tmp_path / "encoder")
    rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    transformers.AutoConfig.from_pretrained(path, **rates).save_pretrained(path)
    return str(path)


def execute_chapter(encoder_path, retrain=False):
    sizes = {"source_size": 56, "target_size": 24, "validation_size": 16}
    defaults = {"batch_size": 16, "warmup": 0.1, "seed": 0}
    parameters = {"example_encoder": encoder_path, "source": "toy-en", "target": "toy-de"}
    settings = SETTINGS | sizes | defaults
    return execute_cells("scratch", **parameters, retrain=retrain, SETTINGS=settings)


def test_the_loop_gives_the_same_weights_as_finetune(encoder_path, tmp_path):
    notebook = execute_chapter(encoder_path)
    corpus, model = splits("toy-en"), notebook["build_classifier"]()
    corpus["train"] = corpus["train"].head(150)  # the last batch is smaller
    initial = {name: weight.clone() for name, weight in model.encoder.state_dict().items()}
    notebook["train_model"](model, corpus)

    reference = finetune(corpus, encoder_path, seed=0, **SETTINGS)
    reference.save(tmp_path / "model")
    expected = transformers.AutoModel.from_pretrained(tmp_path / "model").state_dict()
    for name, weight in model.encoder.state_dict().items():
        # The pooler is unused. A key's bias has no gradient but rounding, which Adam amplifies.
        if not name.startswith("pooler") and not name.endswith("key.bias"):
            assert (weight - initial[name]).abs().max() > 1e-3
            torch.testing.assert_close(weight.cpu(), expected[name], atol=3e-5, rtol=1e-4)
    probabilities = notebook["predict_probabilities"](model, corpus["test"])
    np.testing.assert_allclose(
        probabilities, reference.predict(corpus["test"]["text"].tolist())[:, 1], atol=1e-4
    )


def test_two_stages_give_the_same_probabilities_as_a_transfer_run(encoder_path):
    notebook = execute_chapter(encoder_path)
    model = notebook["build_classifier"]()
    for language in ("toy-en", "toy-de"):
        notebook["train_model"](model, splits(language))

    options = {"encoder": encoder_path, "settings": SETTINGS, "size": "100%"}
    (result,) = obtain([Run(recipe="finetune", sources=["toy-en"], target="toy-de", **options)])
    probabilities = notebook["predict_probabilities"](model, splits("toy-de")["test"])
    np.testing.assert_allclose(probabilities, result.probabilities()[:, 1], atol=1e-3)


def test_stored_outputs_replace_training_unless_retrain_is_set(encoder_path):
    first = execute_chapter(encoder_path)
    stored = execute_chapter(encoder_path)
    assert "model" in first
    assert not {"torch", "model", "source_splits"} & stored.keys()
    assert stored["predictions"].equals(first["predictions"])

    files = sorted(Store().own.rglob("*"))
    retrained = execute_chapter(encoder_path, retrain=True)
    assert "model" in retrained
    np.testing.assert_allclose(retrained["predictions"], first["predictions"], atol=1e-5)
    assert sorted(Store().own.rglob("*")) == files
