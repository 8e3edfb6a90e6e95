"""The fast path computes what the stock padded model does under torch's AdamW."""

import numpy as np
import pytest
import torch
import toy
import transformers
from hypothesis import given
from hypothesis import strategies as st

from oxl import OxlError
from oxl.training import dropout, kernels, loop
from oxl.training.finetune import FinetuneEstimator
from oxl.training.model import finetune
from oxl.training.packing import PackedEncoder
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.sequence_classifier import PaddedEncoder
from oxl.training.settings import FinetuneSettings

CPU = torch.device("cpu")
PACKED_FAMILIES = ["bert", "distilbert", "xlm-roberta"]
# Rates well above the paper's, so that 20 steps move the weights and the decay shows.
EXACT = FinetuneSettings(dropout=0, learning_rate=1e-3, weight_decay=0.5, epochs=2)
ROWS = [*toy.rows("toy-en")[:149], ("", "NOT"), ("a [PAD] in a text " * 9, "OFF")]
TEXTS, LABELS = [text for text, _ in ROWS], np.array([int(label == "OFF") for _, label in ROWS])
UNSEEN = [text for text, _ in toy.rows("toy-hr")[:20]]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="module")
def encoder_paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return {name: toy.write_encoder(root / name, name) for name in [*PACKED_FAMILIES, "electra"]}


class ReferenceModel(torch.nn.Module):
    """The reference, which shares no code with oxl."""

    def __init__(self, directory, head):
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        self.model = transformers.AutoModel.from_pretrained(directory, attn_implementation="eager")
        self.head = torch.nn.Linear(head.in_features, 2)
        self.head.load_state_dict(head.state_dict())
        self.eval()

    def forward(self, texts):
        batch = self.tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")
        states = self.model(batch.input_ids, attention_mask=batch.attention_mask)
        return self.head(states.last_hidden_state[:, 0])

    def loss(self, rows):
        logits = self([TEXTS[row] for row in rows])
        return torch.nn.functional.cross_entropy(logits, torch.tensor(LABELS[rows]))


def build_classifier(directory, settings=EXACT, device=CPU, **options):
    estimator = FinetuneEstimator(PretrainedEncoder(directory), settings, device, **options)
    examples = loop.Examples(estimator.transform(TEXTS), LABELS)
    loop.seed_torch(device, 0)
    return estimator, estimator.build_module(2, examples.inputs, None), examples


@pytest.fixture(params=["text by text", "padded attention", "micro-batches", "onednn", "cuda"])
def build_variant(request, monkeypatch):
    """Each variant of the optimized path, as a function that builds the module."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if request.param == "onednn":
        if "onednn" not in kernels.KERNELS:
            pytest.skip("torch has no oneDNN")
        monkeypatch.setattr(kernels, "MIN_WIDTH", 1)
        monkeypatch.setattr(kernels, "select_kernel", lambda *shape: "onednn")
    if request.param == "micro-batches":
        monkeypatch.setattr("oxl.training.finetune.CPU_TOKENS", 40)
    device = torch.device("cuda") if request.param == "cuda" else CPU
    by_text = request.param not in ("padded attention", "cuda")
    return lambda directory: build_classifier(
        directory, device=device, mixed_precision=False, text_by_text=by_text
    )


def assert_close(actual, expected, atol):
    torch.testing.assert_close(actual.cpu(), expected, atol=atol, rtol=1e-4)


@pytest.mark.parametrize("family", [*PACKED_FAMILIES, "electra"])
def test_logits_and_gradients_match_the_stock_model(encoder_paths, family, build_variant):
    estimator, module, examples = build_variant(encoder_paths[family])
    assert isinstance(module.body, PackedEncoder if family in PACKED_FAMILIES else PaddedEncoder)
    reference = ReferenceModel(encoder_paths[family], module.head)
    assert_close(
        module.compute_logits(estimator.transform(TEXTS + UNSEEN)), reference(TEXTS + UNSEEN), 1e-5
    )

    rows = np.arange(len(TEXTS) - 16, len(TEXTS))
    loop.Trainer(module, examples, EXACT, 0).backward(rows)
    reference.loss(rows).backward()
    gradients = {n.removeprefix("body."): p.grad for n, p in module.named_parameters()}
    if family in PACKED_FAMILIES:
        name, table = "model.embeddings.word_embeddings", module.body.model.get_input_embeddings()
        assert gradients.pop(f"{name}.decay") == 0
        gradients[f"{name}.weight"] = gradients.pop(f"{name}.rows")[table.slots]
    expected = {n: p.grad for n, p in reference.named_parameters() if p.grad is not None}
    assert gradients.keys() == expected.keys()
    for name, gradient in gradients.items():
        assert_close(gradient, expected[name], 1e-6)


@pytest.mark.parametrize("family", [*PACKED_FAMILIES, "electra"])
def test_the_weights_after_20_steps_match_the_stock_model(encoder_paths, family, build_variant):
    estimator, module, examples = build_variant(encoder_paths[family])
    reference = ReferenceModel(encoder_paths[family], module.head)
    initial = {name: weight.clone() for name, weight in reference.state_dict().items()}
    exempt = [p for n, p in reference.named_parameters() if "bias" in n or "norm" in n.lower()]
    others = [p for p in reference.parameters() if not any(p is e for e in exempt)]
    groups = [{"params": others, "weight_decay": 0.5}, {"params": exempt, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, lr=1e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 20)
    batches = list(loop.Trainer(module, examples, EXACT, 0).generate_batches())
    assert len(batches) == 20
    for rows in batches:
        reference.loss(rows).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    loop.fit(module, examples, EXACT, 0)
    trained = module.export_weights()
    for name, expected in reference.state_dict().items():
        # A key's bias cancels in the softmax: its gradient is rounding, which Adam amplifies.
        if "pooler" not in name and not name.endswith(("key.bias", "k_lin.bias")):
            assert (expected - initial[name]).abs().max() > 1e-3
            assert_close(trained[name], expected, 3e-5)
    assert_close(module.compute_logits(estimator.transform(UNSEEN)), reference(UNSEEN), 1e-4)


@pytest.mark.parametrize(
    ("device", "by_text"),
    [("cpu", True), ("cpu", False), pytest.param("cuda", False, marks=needs_cuda)],
)
def test_mixed_precision_trains_like_the_rest(encoder_paths, device, by_text):
    _, exact, examples = build_classifier(encoder_paths["bert"])
    options = {"device": torch.device(device), "mixed_precision": True, "text_by_text": by_text}
    _, mixed, _ = build_classifier(encoder_paths["bert"], **options)
    for module in (exact, mixed):
        loop.fit(module, examples, EXACT, 0)
    difference = np.abs(loop.predict(exact, examples.inputs) - loop.predict(mixed, examples.inputs))
    assert 0 < difference.max() < 0.03


@pytest.mark.parametrize("text_by_text", [True, False])
@pytest.mark.parametrize("family", PACKED_FAMILIES)
def test_dropout_adds_as_much_noise_as_in_the_stock_model(encoder_paths, family, text_by_text):
    estimator, module, _ = build_classifier(
        encoder_paths[family], FinetuneSettings(), text_by_text=text_by_text
    )
    reference, texts = ReferenceModel(encoder_paths[family], module.head).train(), TEXTS[:1] * 1500
    with torch.no_grad():
        actual, expected = module.compute_logits(estimator.transform(texts)), reference(texts)
    assert_close(actual.mean(0), expected.mean(0), 0.03)
    assert actual.std(0).tolist() == pytest.approx(expected.std(0).tolist(), rel=0.1)


@given(st.floats(0.01, 0.9), st.integers(0, 99))
def test_a_mask_has_its_rate_keeps_the_mean_and_follows_the_seed(rate, seed):
    torch.manual_seed(seed)
    first, second = dropout.sample_mask(200_001, rate), dropout.sample_mask(200_001, rate)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.006)
    assert first.mean() == pytest.approx(1, abs=0.03)
    torch.manual_seed(seed)
    assert torch.equal(dropout.sample_mask(200_001, rate), first)
    assert not torch.equal(first, second)


def test_a_later_stage_starts_from_every_row_of_the_earlier(encoder_paths):
    estimator, first, examples = build_classifier(encoder_paths["bert"])
    loop.fit(first, examples, EXACT, 0)
    second = estimator.build_module(2, estimator.transform(UNSEEN), first.export_weights())
    inputs = estimator.transform(TEXTS + UNSEEN)
    assert np.array_equal(loop.predict(second, inputs), loop.predict(first, inputs))


def test_the_defaults_are_the_papers():
    assert FinetuneSettings().model_dump() == {
        **{"epochs": 4, "batch_size": 16, "learning_rate": 2e-5, "weight_decay": 0.01},
        **{"warmup": 0.1, "max_tokens": 256, "min_steps": 0, "class_weight": 0, "dropout": None},
        **{"resample": 0, "frozen": 0, "float32": False},
    }


@pytest.mark.parametrize("family", [*PACKED_FAMILIES, "electra"])
def test_a_saved_model_loads_in_transformers(encoder_paths, family, tmp_path):
    corpus = {"train": {"text": TEXTS, "label": LABELS}}
    model = finetune(corpus, encoder_paths[family], learning_rate=3e-3)
    model.save(tmp_path / "saved")
    with pytest.raises(OxlError, match="already exists"):
        model.save(tmp_path / "saved")

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert tokenizer.tokenize("Čaša možda Müll") == ["Čaša", "možda", "Müll"]
    loaded, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "saved", output_loading_info=True
    )
    assert not any(report.values())
    texts = [*TEXTS, *UNSEEN, "long " * 400]
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    logits = loaded(batch.input_ids, attention_mask=batch.attention_mask).logits
    assert_close(torch.from_numpy(model.predict(texts)), logits.softmax(-1), 1e-5)


@pytest.mark.parametrize(
    ("train", "settings", "message"),
    [
        ({"text": TEXTS}, {}, "needs a 'train' split with 'text' and 'label'"),
        ({"text": ["a", None], "label": [0, 1]}, {}, "needs a string as text"),
        ({"text": ["a", "b"], "label": ["NOT", "OFF"]}, {}, "an integer as label"),
        ({"text": ["a", "b"], "label": [1, 1]}, {}, "two or more classes"),
        ({}, {"epoch": 1}, "Unknown setting 'epoch'"),
        ({}, {"max_tokens": 301}, "at most 300 tokens"),
    ],
)
def test_invalid_input_is_rejected(encoder_paths, train, settings, message):
    with pytest.raises(OxlError, match=message):
        finetune({"train": train}, encoder_paths["bert"], **settings)


def test_an_unknown_validation_label_is_named(encoder_paths):
    train, validation = ({"text": ["a", "b"], "label": [0, label]} for label in (1, 2))
    with pytest.raises(OxlError, match=r"labels \[2\] are not in the training labels \[0, 1\]"):
        finetune({"train": train, "validation": validation}, encoder_paths["bert"])
