"""Every recipe of the registry implements the estimator protocol."""

import copy

import numpy as np
import pytest
import toy

from oxl import OxlError
from oxl.experiments import Run, Store
from oxl.experiments.executor import execute_job
from oxl.experiments.jobs import group_runs
from oxl.training.estimator import Examples, FitParams
from oxl.training.registry import RECIPES

TEXTS = [text for text, _ in toy.rows("toy-en")[:60]]
LABELS = np.array([int(label == "OFF") for _, label in toy.rows("toy-en")[:60]])
FAST_SETTINGS = {"epochs": 1, "min_steps": 0, "pairs": 1}


@pytest.mark.parametrize("name", RECIPES)
def test_fitted_copies_are_independent_and_predict_new_texts(name, tiny_encoder_path):
    recipe, settings = RECIPES[name], None
    if recipe.settings_class:
        fields = recipe.settings_class.model_fields
        settings = recipe.settings_class(**{k: v for k, v in FAST_SETTINGS.items() if k in fields})
    estimator = recipe.build_estimator(settings, tiny_encoder_path)
    inputs = estimator.transform(TEXTS)
    weights = None
    if name == "adapt":  # it has no random initialization
        probe = RECIPES["probe"].build_estimator(settings, tiny_encoder_path)
        weights = probe.fit(probe.transform(TEXTS), LABELS, FitParams()).module.export_weights()

    def fit_copy(labels):
        params = FitParams(initial_weights=weights, pool=Examples(inputs, labels))
        return copy.copy(estimator).fit(inputs, labels, params)

    fitted = fit_copy(LABELS)
    expected = fitted.predict_proba(inputs)

    inverted = fit_copy(1 - LABELS)
    assert not np.allclose(inverted.predict_proba(inputs), expected)
    assert not hasattr(estimator, "history")
    actual = fitted.predict_proba(estimator.transform([*TEXTS[:5], "An unseen text."]))
    assert actual[:5] == pytest.approx(expected[:5], abs=1e-2)
    assert actual.sum(axis=1) == pytest.approx(np.ones(6))


def test_a_registry_entry_is_enough_to_run_a_new_recipe(monkeypatch):
    monkeypatch.setitem(RECIPES, "renamed", RECIPES["svm"])
    runs = [Run(recipe=name, target="toy-en", size=32) for name in ("svm", "renamed")]
    for job in group_runs(runs):
        execute_job(job, Store())
    first, second = Store().results().values()
    assert first.predictions == second.predictions


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"recipe": "forest"}, "'forest' is not in"),
        ({"recipe": "majority", "encoder": "mbert"}, "takes no encoder"),
        ({"recipe": "majority", "settings": {}}, "not its own"),
        ({"recipe": "probe"}, "needs an encoder"),
        ({"recipe": "svm", "size": 0}, "size above 0"),
        ({"recipe": "setfit", "encoder": "mbert", "sources": ["en"]}, "takes no sources"),
        ({"recipe": "stack", "encoder": "mbert", "sources": ["en"], "joint": True}, "'joint'"),
        ({"recipe": "stack", "encoder": "mbert", "target": "hasoc-de-b"}, "two classes"),
    ],
)
def test_a_run_that_its_recipe_does_not_support_is_rejected(fields, message):
    with pytest.raises(OxlError, match=message):
        Run.parse_options({"target": "de"} | fields)
