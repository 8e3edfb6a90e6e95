import numpy as np
import pytest
import torch

from oxl import OxlError
from oxl.benchmark import commands, comparison, finetuning
from oxl.benchmark.workloads import build_rows


def test_the_contenders_are_timed_on_the_same_batches(tiny_encoder_path):
    rows = build_rows("comments", "toy-de")
    padded, trainer, oxl_row = (
        finetuning.time_contender(name, tiny_encoder_path, "comments", rows, 2)
        for name in ("padded", "trainer", "oxl")
    )
    assert padded["tokens"] == trainer["tokens"] == oxl_row["tokens"] == oxl_row["tokens_computed"]
    assert oxl_row["tokens"] < trainer["tokens_computed"] <= padded["tokens_computed"] == 256
    assert 0 < sum(oxl_row[part] for part in finetuning.PROFILE_CATEGORIES) < 1


def test_grouped_batches_are_as_long_but_need_less_padding():
    lengths = np.random.default_rng(0).integers(5, 100, 6000)
    grouped = lengths[finetuning._sample_batches(lengths, 8, grouped=True)[1:]]
    assert grouped.mean() == pytest.approx(lengths.mean(), rel=0.05)
    assert grouped.max(axis=1).mean() < 1.1 * grouped.mean()


@pytest.mark.parametrize(
    ("device", "expected_counts"),
    [("cpu", [2, 6, 6, 6, 6]), ("cuda", [50, 50, 50, None, 1000])],
)
def test_the_default_batch_count_depends_on_the_device(
    tiny_encoder_path, monkeypatch, device, expected_counts
):
    seconds = {"training": 1.0, "prediction": 1.0}
    monkeypatch.setattr(finetuning.hardware, "get_default_device", lambda: torch.device(device))
    monkeypatch.setattr(finetuning.hardware, "get_device_name", str)
    monkeypatch.setattr(finetuning.process, "tune_memory_management", lambda: None)
    monkeypatch.setattr(finetuning.kernels, "KERNELS", {})
    monkeypatch.setattr(finetuning, "_measure_flops", lambda *_: {"default": 1.0})
    monkeypatch.setattr(finetuning, "_time_oxl", lambda *_: seconds)
    monkeypatch.setattr(finetuning, "_time_transformers", lambda *_, padded: seconds)
    rows = build_rows("tweets", "toy-de")
    timings = [
        finetuning.time_contender(name, tiny_encoder_path, "tweets", rows, None)
        for name in comparison.CONTENDERS
    ]
    assert [timing and timing["batches"] for timing in timings] == expected_counts


def test_the_report_gives_ratios(tiny_encoder_path):
    timings = comparison.run_benchmark([tiny_encoder_path], ["long"], 1, "toy-de")
    assert timings["contender"].tolist() == ["trainer", "oxl"]
    assert timings["tokens"].tolist() == [256, 256]
    for rates, marker in (([100, 105], " "), ([100, 60], "?")):
        report = comparison.format_report(timings.assign(default_gflops=rates, training=[2, 15]))
        assert f"7.5×{marker}" in report


def test_repeated_rows_have_distinct_texts():
    texts = build_rows("tweets", "toy-de")["text"]
    repeated_texts = build_rows("tweets", "toy-de", 3 * len(texts))["text"]
    assert sorted(repeated_texts[: len(texts)]) == sorted(texts)
    assert repeated_texts.nunique() == 3 * texts.nunique()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_processes"),
    [
        (
            "predict",
            ["oxl train 200", "oxl predict 1", "oxl predict 260", "pipeline 1", "pipeline 260"],
        ),
        ("round", ["oxl train 260", "oxl select 260", "oxl train 260"]),
        ("finetune", ["oxl train 260", "Trainer 260"]),
    ],
)
def test_whole_processes_are_timed(tiny_encoder_path, name, expected_processes):
    timings = commands.benchmark_command(name, tiny_encoder_path, "toy-de", 260)
    names = timings["process"].str.partition(",")[0]
    assert (names + " " + timings["rows"].astype(str)).tolist() == expected_processes
    assert timings["memory_gb"].between(0.1, 20).all()


def test_a_failed_process_is_not_reported_as_a_timing(tmp_path):
    with pytest.raises(OxlError, match="exited with status 3"):
        commands._run_python(("-c", "raise SystemExit(3)"), tmp_path / "stdout")


def test_unknown_texts_and_commands_are_rejected():
    with pytest.raises(OxlError, match="Unknown texts 'novels'"):
        comparison.run_benchmark(["mbert"], ["novels"], None, "toy-de")
    with pytest.raises(OxlError, match="Unknown command 'build'"):
        commands.benchmark_command("build", "", "toy-de", None)
