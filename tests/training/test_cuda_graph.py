"""The `cuda-graph` engine computes what the stock engine does. Without a GPU it is interpreted."""

import os

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import ROOT
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy

from oxl import OxlError
from oxl.experiments import Run, Store, obtain
from oxl.training import hardware, loop
from oxl.training.finetune import BERT_BASE, FinetuneEstimator
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.settings import FinetuneSettings, SetfitSettings

pytest.importorskip("triton")
DEVICE = hardware.get_default_device()
requires_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="no GPU")
VOCABULARY_SIZE, CLASS_COUNT = 50, 3


class Interrupted(Exception):
    pass


def write_encoder(directory, **shape):
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=VOCABULARY_SIZE, **shape)
    transformers.BertModel(config).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="module")
def small_encoder(tmp_path_factory):
    shape = {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 128}
    directory = tmp_path_factory.mktemp("small")
    return write_encoder(directory, num_hidden_layers=2, initializer_range=0.1, **shape)


@pytest.fixture(scope="module")
def base_encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("base"))


def create_examples(lengths):
    """Random texts that contain the padding token 0, and none of the last nine tokens."""
    random = np.random.default_rng(0)
    texts = [random.integers(VOCABULARY_SIZE - 9, size=length) for length in lengths]
    return loop.Examples(texts, np.arange(len(texts)) % CLASS_COUNT)


def create_learner(encoder, settings, examples, engine, mixed_precision=False):
    recipe = FinetuneEstimator(PretrainedEncoder(encoder), settings, DEVICE, mixed_precision)
    recipe.engine = engine
    loop.seed_torch(DEVICE, 0)
    return recipe.build_module(CLASS_COUNT, examples.inputs, None)


def flatten_weights(learner):
    """A key's bias cancels in the softmax: its gradient is rounding, which Adam amplifies."""
    weights = sorted(learner.export_weights().items())
    return torch.cat([value.flatten() for name, value in weights if "key.bias" not in name])


def compute_relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def interrupt_training(learner, examples, settings, checkpoint, last_step):
    def interrupt(step):
        if step == last_step:
            raise Interrupted

    with pytest.raises(Interrupted):
        loop.fit(learner, examples, settings, 0, checkpoint=checkpoint, on_step=interrupt)


@pytest.mark.slow
def test_training_matches_the_stock_engine_across_checkpoints(small_encoder, tmp_path, monkeypatch):
    """The four steps run on the stock engine, twice on this one, and on the stock one again."""
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    options = {"learning_rate": 1e-3, "weight_decay": 0.5, "class_weight": 1, "warmup": 0}
    settings = FinetuneSettings(dropout=0, epochs=2, batch_size=3, **options)
    examples = create_examples([70, 2, 9, 5, 7])
    expected, first, second, actual = (
        create_learner(small_encoder, settings, examples, engine)
        for engine in ("stock", "stock", "cuda-graph", "stock")
    )
    initial = flatten_weights(expected)
    loop.fit(expected, examples, settings, 0)
    interrupt_training(first, examples, settings, tmp_path / "state", last_step=1)
    interrupt_training(second, examples, settings, tmp_path / "state", last_step=3)
    loop.fit(actual, examples, settings, 0, checkpoint=tmp_path / "state")
    updates = (flatten_weights(learner) - initial for learner in (actual, expected))
    assert compute_relative_error(*updates) < 1e-3

    second.load_weights(expected.get_weights())
    texts = [*examples.inputs, np.arange(VOCABULARY_SIZE)]
    assert loop.predict(second, texts) == pytest.approx(loop.predict(expected, texts), abs=1e-5)


@pytest.mark.slow
def test_the_gradient_with_dropout_matches_finite_differences(small_encoder, monkeypatch):
    from oxl.training.cuda_graph.passes import EncoderPass

    settings = FinetuneSettings(dropout=0.3)  # step 0 has the learning rate 0
    examples = create_examples([20, 2, 9])
    learner = create_learner(small_encoder, settings, examples, "cuda-graph")
    trainer = learner.create_trainer(examples, settings, 0)
    passes, run_forward = [], EncoderPass.run_forward
    monkeypatch.setattr(
        EncoderPass, "run_forward", lambda self: passes.append(self) or run_forward(self)
    )
    trainer.update(0, np.arange(3))
    gradients = {p: 10 * trainer.optimizer.state[p]["exp_avg"] for p in learner.parameters()}
    squared_norm = sum(float(gradient.square().sum()) for gradient in gradients.values())

    @torch.no_grad()
    def move_and_compute_loss(expected_change):
        for parameter, gradient in gradients.items():
            parameter += expected_change / squared_norm * gradient
        logits = learner.head(run_forward(passes[0]))[:3]
        return float(cross_entropy(logits, trainer.labels))

    assert move_and_compute_loss(0.01) - move_and_compute_loss(-0.02) == pytest.approx(0.02, 0.02)


def test_dropout_has_its_rate_and_depends_on_the_seed(small_encoder):
    from oxl.training.cuda_graph.passes import EncoderPass

    examples = create_examples([64])
    learner = create_learner(small_encoder, FinetuneSettings(dropout=0.3), examples, "cuda-graph")
    ids, offsets = (torch.tensor(x, device=DEVICE) for x in (examples.inputs[0], [0, 64]))
    masks = []
    for seed in (1, 2):
        batch = ids, ids, offsets.int(), offsets[:1], ids.new_full([7], seed).int()
        encoder = EncoderPass(learner.body.model, learner.views, *batch, training=True)
        with torch.no_grad():
            encoder.run_forward()
        masks.append(encoder.activations["0.qkv"] == 0)
    assert masks[0].float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert (masks[0] & masks[1]).float().mean().item() == pytest.approx(0.3**2, abs=0.015)


@pytest.mark.parametrize(
    ("settings", "shape", "requested", "expected"),
    [
        (FinetuneSettings(), {}, "cuda-graph", "cuda-graph"),
        (FinetuneSettings(batch_size=8, class_weight=1, dropout=0), {}, "cuda-graph", "cuda-graph"),
        (FinetuneSettings(), {}, "stock", "stock"),
        (FinetuneSettings(), {}, "", "cuda-graph"),
        (FinetuneSettings(), {"hidden_size": 384}, "cuda-graph", "stock"),
        (FinetuneSettings(), {"model_type": "xlm-roberta"}, "cuda-graph", "stock"),
        (FinetuneSettings(batch_size=17), {}, "cuda-graph", "stock"),
        (FinetuneSettings(max_tokens=257), {}, "cuda-graph", "stock"),
        (FinetuneSettings(frozen=1), {}, "cuda-graph", "stock"),
        (FinetuneSettings(float32=True), {}, "cuda-graph", "stock"),
        (SetfitSettings(), {}, "cuda-graph", "stock"),
    ],
)
def test_engine_selection(tmp_path, monkeypatch, settings, shape, requested, expected):
    transformers.AutoConfig.for_model(**BERT_BASE | shape).save_pretrained(tmp_path)
    monkeypatch.setenv("OXL_ENGINE", requested)
    encoder = PretrainedEncoder(str(tmp_path))
    assert FinetuneEstimator(encoder, settings, torch.device("cuda"), True).engine == expected
    assert FinetuneEstimator(encoder, settings, torch.device("cpu"), True).engine == "stock"


def test_an_unknown_engine_is_refused(small_encoder, monkeypatch):
    monkeypatch.setenv("OXL_ENGINE", "fast")
    with pytest.raises(OxlError, match="OXL_ENGINE is 'fast'"):
        FinetuneEstimator(PretrainedEncoder(small_encoder), FinetuneSettings(), DEVICE)


@pytest.mark.gpu
@requires_gpu
def test_captured_graphs_in_bfloat16_match_the_stock_engine(base_encoder):
    """Both engines in bfloat16 are compared with the stock engine in float32."""
    settings = FinetuneSettings(dropout=0, epochs=2, learning_rate=1e-5)
    examples = create_examples([256, 2, 64, 65, *np.random.default_rng(0).integers(3, 90, 150)])
    updates = []
    for engine, mixed_precision in (("stock", False), ("stock", True), ("cuda-graph", True)):
        learner = create_learner(base_encoder, settings, examples, engine, mixed_precision)
        initial, trainer = flatten_weights(learner), learner.create_trainer(examples, settings, 0)
        for step, rows in enumerate(trainer.generate_batches()):
            trainer.update(step, rows)
        updates.append(flatten_weights(learner) - initial)
    assert 1 < len(trainer.graphs) < trainer.step_count - 1
    stock_error, error = (compute_relative_error(update, updates[0]) for update in updates[1:])
    print(f"relative error of the update: {error:.4f}; stock engine {stock_error:.4f}")
    assert error < 2 * stock_error < 0.5


@pytest.mark.gpu
@requires_gpu
def test_resumption_on_a_gpu(small_encoder, tmp_path, monkeypatch):
    """Atomic additions make the order of sums vary, so the match is not bit for bit."""
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    settings = FinetuneSettings(epochs=2, learning_rate=1e-4)
    examples = create_examples(np.random.default_rng(0).integers(3, 90, 150))
    expected, interrupted, actual = (
        create_learner(small_encoder, settings, examples, "cuda-graph") for _ in range(3)
    )
    initial = flatten_weights(expected)
    loop.fit(expected, examples, settings, 0)
    interrupt_training(interrupted, examples, settings, tmp_path / "state", last_step=13)
    loop.fit(actual, examples, settings, 0, checkpoint=tmp_path / "state")
    updates = (flatten_weights(learner) - initial for learner in (actual, expected))
    assert compute_relative_error(*updates) < 1e-3


def assert_equivalent_engines(scores):
    """Return the intervals of cuda-graph minus stock, after the first and the last epoch."""
    paired = scores.pivot_table("roc_auc", ["epoch", "target", "seed"], "engine")
    first, last = (
        stats.ttest_rel(*paired.loc[epoch].T.to_numpy()).confidence_interval() for epoch in (1, 4)
    )
    assert first.low < 0 < first.high
    assert -0.02 < last.low < last.high < 0.02
    return first, last


def test_the_manual_quotes_the_stored_gpu_measurements():
    manual = (ROOT / "book" / "finetuning.md").read_text(encoding="utf-8").replace("−", "-")
    for low, high in assert_equivalent_engines(pd.read_csv(ROOT / "book" / "engines.csv")):
        assert f"{low:+.3f} to {high:+.3f}" in manual
    timings = pd.read_csv(ROOT / "book" / "bench-gpu.csv")
    for engine, trainer in timings.pivot(index="texts", columns="contender")["training"].to_numpy():
        assert f"| {engine:,.0f} | {trainer:,.0f} | {engine / trainer:.1f}× |" in manual


@pytest.mark.gpu
@pytest.mark.slow
@requires_gpu
def test_both_engines_reach_the_same_roc_auc_over_seeds(real_corpora, tmp_path, monkeypatch):
    """`mbert` at 10% of Arabic and Croatian. The table of scores is left in `tmp_path`."""
    runs = [
        Run(recipe="finetune", encoder="mbert", target=target, size="10%", seed=seed)
        for seed in range(int(os.environ.get("OXL_TEST_SEEDS", 20)))
        for target in ("ar", "hr")
    ]
    rows = []
    for engine in ("cuda-graph", "stock"):
        monkeypatch.setenv("OXL_ENGINE", engine)
        store = Store(tmp_path / engine)
        for run, result in zip(runs, obtain(runs, store), strict=True):
            assert result.provenance["engine"] == engine
            gold = store.gold(result.split())["label"]
            for epoch in range(1, 5):
                score = roc_auc_score(gold, result.probabilities(f"epoch-{epoch}")[:, 1])
                rows.append((engine, run.target, run.seed, epoch, score))
    scores = pd.DataFrame(rows, columns=["engine", "target", "seed", "epoch", "roc_auc"])
    scores.to_csv(tmp_path / "engines.csv", index=False, float_format="%.4f")
    assert_equivalent_engines(scores)
