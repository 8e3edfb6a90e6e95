"""Each recipe's cost: its stages are timed in one process, and scaled to a full training."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from oxl.corpora import splits
from oxl.experiments.costs import Costs
from oxl.experiments.data import count_rows
from oxl.experiments.run import ALL, FEW_SHOT, Run, resolve_size
from oxl.files import Labelled
from oxl.training import calibration, hardware, loop, setfit
from oxl.training.adaptation import Adapter
from oxl.training.estimator import Examples
from oxl.training.finetune import FinetuneEstimator
from oxl.training.hardware import measure_seconds, read_clock
from oxl.training.probe import ProbeEstimator
from oxl.training.profiling import time_head_step
from oxl.training.registry import build_settings
from oxl.training.settings import AdaptSettings, FinetuneSettings, SetfitSettings, StackSettings
from oxl.training.stacking import Member

TIMED_TEXTS, TIMED_STEPS = 512, 12


class RecipeTimer:
    """Times a uniform sample of all the languages' texts. Loading an encoder is excluded."""

    def __init__(self, languages: tuple[str, ...]) -> None:
        rows = pd.concat([splits(name)["train"] for name in languages])
        self.rows = rows.sample(len(rows) // len(languages), random_state=0, ignore_index=True)
        self.n_validation = min(count_rows((name, "validation")) for name in languages)
        self.texts = list(self.rows["text"][:TIMED_TEXTS])
        self.time_probe_stages = cache(self._time_probe_stages)
        self.time_svm = cache(self._time_svm)

    def time_run(self, run: Run) -> NDArray:
        """Return the seconds to train, and the seconds to predict one text."""
        n_train, settings = resolve_size(run.size, len(self.rows)), run.settings
        if isinstance(settings, FinetuneSettings):
            return self._time_finetune(run.encoder, settings, n_train)
        if isinstance(settings, StackSettings):
            probes = (self._time_probe(e, n_train, True) for e in (run.encoder, *settings.more))
            return self.time_svm(n_train, True) + sum(probes)
        if isinstance(settings, AdaptSettings):
            return self._time_adapter(run.encoder, settings, n_train)
        if run.neural_settings:
            return self._time_probe(run.encoder, n_train, False)
        return self.time_svm(n_train, False)

    def _time_svm(self, n_train: int, cross_validated: bool) -> NDArray:
        data, rows = Labelled("", self.rows[:n_train]), np.arange(n_train)
        folds = calibration.split_folds(data.groups, data.labels, 0) if cross_validated else []
        start_time, member = read_clock(), Member.from_recipe("svm", data)
        if folds:
            model = member.fit_out_of_fold(rows, folds, 0)[0]
        else:
            model = member.fit(rows, 0).export_model()
        training = read_clock() - start_time
        prediction = measure_seconds(model.decision_function, self.texts)
        return np.array([training, prediction / len(self.texts)])

    def _time_probe_stages(self, encoder: str) -> tuple[float, float]:
        """Return the seconds to encode a text and per step of the head."""
        estimator = ProbeEstimator.from_settings(build_settings("probe", encoder, {}), encoder)

        def encode_texts(texts: list[str]) -> list[NDArray]:
            batches = estimator.states.encode_batches(estimator.states.tokenize(texts))
            return [text.numpy() for _, states in batches for text in states]

        encode_texts(self.texts[:32])  # warm-up
        start_time, inputs = read_clock(), encode_texts(self.texts)
        encoding, settings = (read_clock() - start_time) / len(inputs), estimator.settings
        train = Examples(inputs, self.rows["label"][:TIMED_TEXTS].to_numpy())
        return encoding, time_head_step(estimator.build_module(2, inputs, None), train, settings)

    def _time_probe(self, encoder: str, n_train: int, cross_validated: bool) -> NDArray:
        settings: Any = build_settings("probe", encoder, {})
        encoding, step = self.time_probe_stages(encoder)
        folds, step_count = calibration.FOLD_COUNT, settings.count_steps(n_train)
        if cross_validated:
            step_count = folds * settings.count_steps(n_train - n_train // folds)
        return np.array([n_train * encoding + step_count * step, encoding])

    def _time_adapter(self, encoder: str, settings: AdaptSettings, n_train: int) -> NDArray:
        """The training time includes encoding all of `rows`, which are the unlabelled pool."""
        probe = ProbeEstimator.from_settings(settings, encoder)
        encoding = self.time_probe_stages(encoder)[0]
        states, rows = probe.transform(self.texts), np.arange(min(n_train, len(self.texts)))
        weights, start_time = probe.build_module(2, states, None).get_weights(), read_clock()
        adapter = Adapter(probe, weights, self.texts, states, len(states))
        stack = adapter.export_stack(adapter.fit_weights(rows, self.rows["label"].to_numpy()[rows]))
        training = len(self.rows) * (encoding + (read_clock() - start_time) / len(states))
        ngram_seconds = measure_seconds(stack.members[-1].decision_function, self.texts)
        return np.array([training, encoding + ngram_seconds / len(states)])

    def _time_finetune(self, encoder: str, settings: FinetuneSettings, n_train: int) -> NDArray:
        estimator, rows = FinetuneEstimator.from_settings(settings, encoder), self.rows[:n_train]
        train = Examples(estimator.transform(list(rows["text"])), rows["label"].to_numpy())
        module = estimator.build_module(2, train.inputs, None)
        trainer = module.create_trainer(train, settings, 0)
        if isinstance(settings, SetfitSettings):
            trainer = setfit.ContrastiveTrainer(module, train, settings, 0)
        steps = zip(range(TIMED_STEPS + 1), trainer.generate_batches(), strict=False)
        step_seconds = np.mean([measure_seconds(trainer.update, *step) for step in steps][1:])
        inputs = estimator.transform(self.texts[: TIMED_TEXTS // 2])
        prediction = measure_seconds(loop.predict, module, inputs) / len(inputs)
        validation = settings.epochs * self.n_validation * (n_train > FEW_SHOT) * prediction
        return np.array([trainer.step_count * step_seconds + validation, prediction])


def benchmark_recipes(costs: Costs) -> pd.DataFrame:
    """Return a row per system and size: `training` in seconds, `prediction` in texts per second."""
    timer, target = RecipeTimer(costs.target_languages), costs.target_languages[0]
    systems = {(name, ALL): run for name, run in costs.get_recipe_runs(target).items()}
    for size in costs.few:
        for name, runs in costs.get_few_shot_systems(target, size).items():
            systems[name, size] = runs[0]
    rows = [(*key, *timer.time_run(run)) for key, run in tqdm(systems.items(), "Timing")]
    table = pd.DataFrame(rows, columns=["system", "size", "training", "prediction"])
    return table.assign(
        prediction=1 / table["prediction"],
        device=hardware.get_device_name(device := hardware.get_default_device()),
        threads=torch.get_num_threads(),
        precision=hardware.get_precision(device),
    )
