import numpy as np
import pytest
import torch
from notebook_cells import load_definitions

from oxl import OxlError
from oxl.analysis.costs import load_cost_results, load_timings
from oxl.experiments import Run, Store
from oxl.experiments.costs import Costs
from oxl.experiments.executor import execute_job
from oxl.experiments.jobs import group_runs
from oxl.training import hardware, loop, setfit
from oxl.training.finetune import FinetuneEstimator
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.probe import ProbeHead, standardize_states
from oxl.training.settings import FinetuneSettings, ProbeSettings

CPU = torch.device("cpu")


def train_run(**fields):
    run = Run(target="toy-en", **fields)
    execute_job(*group_runs([run]), Store())
    return Store().results()[run.key]


@pytest.mark.parametrize("pooling", ["mean", "max", "first"])
def test_each_pooling_matches_its_definition(pooling):
    head = ProbeHead(6, 2, ProbeSettings(pooling=pooling, queries=1)).eval()
    texts = [np.random.default_rng(n).normal(size=(n, 6)).astype(np.float32) for n in (2, 5)]
    pool = {"mean": lambda v: v.mean(0), "max": lambda v: v.amax(0), "first": lambda v: v[0]}
    expected = [pool[pooling](torch.from_numpy(text) @ head.weight[1:].T) for text in texts]
    assert torch.allclose(head.compute_logits(texts), torch.stack(expected), atol=1e-6)


def test_standardising_each_language_removes_its_offset(tiny_encoder_path):
    texts = list(np.random.default_rng(0).normal(size=(9, 4, 6)).astype(np.float16))
    shifted = [text * 2 + 5 for text in texts]
    assert np.allclose(
        standardize_states(shifted, shifted), standardize_states(texts, texts), atol=0.01
    )
    fields = {"recipe": "probe", "encoder": tiny_encoder_path, "sources": ["toy-de"]}
    default, per_language = (
        train_run(**fields, settings={"per_language": on}) for on in (False, True)
    )
    assert not np.allclose(
        default.probabilities("hatecheck"), per_language.probabilities("hatecheck")
    )


def test_frozen_layers_do_not_change(tiny_encoder_path):
    settings = FinetuneSettings(frozen=1, epochs=1, learning_rate=0.01, warmup=0)
    estimator = FinetuneEstimator(PretrainedEncoder(tiny_encoder_path), settings, CPU)
    train = loop.Examples(estimator.transform(["is silly", "is clear"]), np.array([1, 0]))
    module = estimator.build_module(2, train.inputs, None)
    before = loop.clone_weights(module)
    loop.fit(module, train, settings, 0)
    changed = [
        name for name, weight in module.get_weights().items() if not weight.equal(before[name])
    ]
    assert {name.startswith("head") for name in changed} == {True, False}
    assert all(name.startswith("head") or ".layer.1." in name for name in changed)
    with pytest.raises(OxlError, match="has 2 layers"):
        FinetuneEstimator(PretrainedEncoder(tiny_encoder_path), FinetuneSettings(frozen=3), CPU)


def test_setfit_learns_from_balanced_pairs(tiny_encoder_path):
    labels = np.array([0, 0, 0, 1])
    pairs = setfit.sample_pairs(labels, 3, seed=0)
    assert np.bincount(pairs.labels).tolist() == [12, 12]
    settings = {"pairs": 5, "learning_rate": 0.003}
    assert (
        train_run(
            recipe="setfit", encoder=tiny_encoder_path, size=64, settings=settings
        ).validation_f1
        > 0.9
    )


def test_the_precision_can_be_chosen_and_is_recorded(tiny_encoder_path, monkeypatch):
    monkeypatch.setenv("OXL_PRECISION", "bfloat16")
    assert (
        train_run(recipe="probe", encoder=tiny_encoder_path, size=16).provenance["precision"]
        == "bfloat16"
    )
    monkeypatch.setenv("OXL_PRECISION", "half")
    with pytest.raises(OxlError, match="float32 or bfloat16"):
        hardware.uses_mixed_precision(CPU)


def test_the_float32_setting_overrides_mixed_precision(tiny_encoder_path, monkeypatch):
    run = {"recipe": "finetune", "encoder": tiny_encoder_path, "size": 16}
    default = train_run(**run)
    monkeypatch.setenv("OXL_PRECISION", "bfloat16")
    float32_result = train_run(**run, settings={"float32": True})
    assert float32_result.key != default.key
    assert float32_result.provenance["precision"] == "float32"
    assert np.array_equal(float32_result.probabilities(), default.probabilities())


def test_the_book_has_every_run_and_time_that_it_compares(committed_store):
    results = load_cost_results(Costs())
    keys = {result.key for cell in results["cell"] for result in cell.results}
    assert keys == {run.key for run in Costs().runs()}
    recipes = results.query("part == 'recipes'")["system"]
    assert set(load_timings().loc["100%"].index) == set(recipes)
    for row in results.query("part == 'hatecheck' and system == 'default'").itertuples():
        is_hateful = Store().gold(row.cell.results[0].split("hatecheck"))["label"] == 1
        functions = load_definitions("hatecheck").load_cases(row.target)["function"]
        assert functions.isin(load_definitions("hatecheck").FUNCTION_NAMES).all()
        assert (functions.str.endswith("_h") == is_hateful).all()


def test_the_benchmark_times_every_recipe(tiny_encoder_path):
    from oxl.benchmark.recipes import RecipeTimer

    timer = RecipeTimer(("toy-en", "toy-de"))
    for recipe in ("svm", "probe", "stack", "finetune", "setfit"):
        run = Run(
            recipe=recipe, encoder=tiny_encoder_path * (recipe != "svm"), target="toy-en", size=32
        )
        assert (timer.time_run(run) > 0).all()
    assert (timer.time_run(run.but(recipe="adapt", sources=["toy-de"], settings={})) > 0).all()


def test_the_search_reads_no_test_set():
    assert all(run.validation_only for run in Costs(parts=["search"]).runs())
