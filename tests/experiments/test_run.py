import shutil
from dataclasses import replace
from typing import ClassVar

import pytest
import toy

from oxl import OxlError
from oxl.experiments import Run, Store, Study
from oxl.experiments.jobs import group_runs, is_intermediate
from oxl.experiments.plans import plan
from oxl.training.registry import RECIPES
from oxl.training.settings import ProbeSettings

RUN = {"recipe": "probe", "encoder": "minilm", "sources": ["en", "de"], "target": "hr"}


def compute_key(**changes):
    return Run.parse_options(RUN | changes).key


def test_everything_about_a_run_is_in_its_key():
    changes = [
        *({}, {"recipe": "finetune"}, {"encoder": "xlmr"}, {"sources": ["en"]}, {"target": "ar"}),
        *({"size": 100}, {"size": "10%"}, {"seed": 1}, {"source_seed": 1}, {"fold": 0}),
        *({"validation_only": True}, {"joint": True}, {"suite": "hatecheck-hi"}),
    ]
    for name, value in Run(**RUN).settings.model_dump().items():
        other = {"pooling": "mean", "per_language": True}.get(name) or (
            value + 1 if isinstance(value, int) else (value + 1) / 2
        )
        changes.append({"settings": {name: other}})
    assert len({compute_key(**change) for change in changes}) == len(changes)


def test_a_recipes_version_is_in_the_key(monkeypatch):
    before = compute_key()
    monkeypatch.setattr(ProbeSettings, "version", 2)
    assert compute_key() != before


def test_spelling_is_not_in_the_key():
    assert (
        compute_key(sources=["de", "en"], source_seed=0, settings={"epochs": "4"}) == compute_key()
    )
    assert compute_key(encoder="bert-base-multilingual-cased") == compute_key(encoder="mbert")


def test_a_setting_added_later_leaves_earlier_runs_findable(monkeypatch):
    class Later(ProbeSettings):
        added_later: ClassVar = ProbeSettings.added_later | {"smoothing": 0.0}
        smoothing: float = 0.0

    before = compute_key()
    monkeypatch.setitem(RECIPES, "probe", replace(RECIPES["probe"], settings_class=Later))
    assert compute_key() == before
    assert compute_key(settings={"smoothing": 0.1}) != before


def test_an_encoder_directory_is_identified_by_its_contents(tiny_encoder_path, tmp_path):
    copy = shutil.copytree(tiny_encoder_path, tmp_path / "tiny")
    assert compute_key(encoder=str(copy)) == compute_key(encoder=tiny_encoder_path)
    toy.write_encoder(copy, width=16)
    assert compute_key(encoder=str(copy)) != compute_key(encoder=tiny_encoder_path)


@pytest.mark.parametrize("encoder", ["minilm", "mbert", "xlmr", "bert-de"])
def test_the_whole_grid_is_found_with_no_corpus_on_disk(committed_store, encoder):
    keys = {run.key for run in plan("transfer", {"encoder": encoder})}
    assert set(Store().results(keys)) == keys


@pytest.mark.parametrize("name", ["hasoc", "svm", "tuning"])
def test_the_other_plans_are_found_too(committed_store, name):
    keys = {run.key for run in plan(name)}
    assert set(Store().results(keys)) == keys


def test_every_committed_run_still_has_its_key(committed_store):
    for key, result in Store().results().items():
        fields = {name: value for name, value in result.run.items() if name in Run.model_fields}
        if settings := fields.get("settings"):
            fields["settings"] = RECIPES[fields["recipe"]].settings_class.added_later | settings
        assert Run(**fields).key == key


def test_the_committed_store_is_small(committed_store):
    assert 0 < sum(path.stat().st_size for path in Store().book.rglob("*.parquet")) < 40e6


def test_the_grid_and_its_jobs():
    runs = Study().runs()
    assert len({run.key for run in runs}) == 4 + 4 * 5 * (15 + 1) * 5
    jobs = [job for job in group_runs(runs) if job.transfer]
    assert len(jobs) == (4 + 4) * 5
    for job in jobs:
        assert len({(run.sources, run.source_seed) for run in job.runs if run.sources}) == 1
        assert is_intermediate(job.runs[0]) == (len(job.transfer.sources) == 1)


def test_one_parameter_adds_slovenian_as_target_and_source():
    runs = plan("transfer", {"languages": "[en, de, ar, hr, sl]"})
    assert {("sl", ("en",)), ("en", ("sl",)), ("hr", ("ar", "de", "en", "sl"))} < {
        (run.target, run.sources) for run in runs
    }


def test_parameters_are_read_as_a_command_line_passes_them(write_catalogue):
    write_catalogue(toy.entry("no", "Norwegian"))
    options = {"languages": "[en, no]", "seeds": "[1,2]", "sizes": "[64, 10%]"}
    study = Study.parse_options(options | {"settings": "{learning_rate: 2e-5}"})
    assert (study.languages, study.seeds, study.sizes) == (("en", "no"), (1, 2), ("64", "10%"))
    assert study.runs()[-1].settings.learning_rate == 2e-5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("seeds", bad)
            for bad in (3, "3", "abc", "[1, x]", [1.5], [True], [], [1, 1], [-1], "[")
        ),
        *(("sizes", bad) for bad in ([0.1], ["0%"], ["101%"], [-4])),
        *(
            ("languages", bad)
            for bad in ("de", ["de"], ["de", "xx"], ["de", False], ["de", "olid"])
        ),
        *(("settings", bad) for bad in ("2", {"epoch": 2}, {"epochs": 0}, {"warmup": "nan"})),
        *(("recipe", "prob"), ("encoder", ""), ("targets", ["sl"]), ("regimes", ["xx"])),
        ("seed", 1),
    ],
)
def test_a_bad_parameter_is_rejected_by_name(name, value):
    with pytest.raises(OxlError, match=f"parameter '{name}'"):
        plan("transfer", {name: value})


def test_a_target_cannot_be_its_own_source():
    with pytest.raises(OxlError, match="one of its own sources"):
        compute_key(target="en")
