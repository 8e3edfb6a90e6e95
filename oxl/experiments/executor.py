"""Train a job's runs with their recipe's estimator, and store the results."""

import copy
import math
import platform
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce
from importlib.metadata import version
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from oxl import metrics, paths
from oxl.corpora import corpus, splits
from oxl.corpora.preparing import get_fingerprint
from oxl.corpora.sampling import N_FOLDS
from oxl.errors import OxlError
from oxl.experiments import data
from oxl.experiments.data import SplitId
from oxl.experiments.jobs import Job, get_first_stage, is_intermediate
from oxl.experiments.run import ALL, FEW_SHOT, Run
from oxl.experiments.store import Result, Store, encode_probabilities
from oxl.training.estimator import Estimator, Examples, FitParams
from oxl.training.registry import RECIPES


def execute_job(job: Job, store: Store) -> None:
    """Train the job's runs that `store` lacks, resuming from any checkpoints."""
    with FileLock(job.directory.with_suffix(".lock")):
        stored = store.results([run.key for run in job.runs])
        paths.remove_abandoned_directories(job.directory)
        if missing := tuple(run for run in job.runs if run.key not in stored):
            executor = JobExecutor(Job(job.key, missing), store)
            for run in missing:
                store.add(executor.execute_run(run))
                (job.directory / run.key).unlink(missing_ok=True)
        for name in ("intermediate", "intermediate.checkpoint", *stored):
            (job.directory / name).unlink(missing_ok=True)
        if job.directory.exists() and not any(job.directory.iterdir()):
            job.directory.rmdir()


class JobExecutor:
    """Shares transformed splits and the intermediate model between the runs of a job."""

    def __init__(self, job: Job, store: Store, recipe_name: str | None = None) -> None:
        self.job, self.store = job, store
        self.recipe = RECIPES[recipe_name or job.runs[0].recipe]
        self.n_classes = corpus(job.runs[0].target).n_classes
        self._examples: dict[SplitId, Examples] = {}

    @cached_property
    def estimator(self) -> Estimator:
        """The unfitted estimator. Each training fits a shallow copy."""
        run = self.job.runs[0]
        return self.recipe.build_estimator(run.settings, run.encoder, corpus(run.target).code)

    def _transform_split(self, split: SplitId) -> Examples:
        if split not in self._examples:
            inputs = self.estimator.transform(data.load_texts(split))
            if getattr(self.job.runs[0].settings, "per_language", False):
                from oxl.training.probe import standardize_states

                targets = {run.hatecheck: run.target for run in self.job.runs}
                reference = data.load_texts((targets.get(split[0], split[0]), "train"))
                inputs = standardize_states(inputs, self.estimator.transform(reference))
            self._examples[split] = Examples(inputs, data.load_labels(split))
        return self._examples[split]

    def _fit(self, rows: Mapping[SplitId, NDArray], names: list[str], params: FitParams) -> Any:
        """Fit on `rows`, and select the epoch on the validation splits of the corpora `names`."""
        train = reduce(add, (self._transform_split(split).take(rows[split]) for split in rows))
        validation = list(map(self._transform_split, data.list_validation_splits(names)))
        if validation and len(train.labels) > FEW_SHOT:
            params = replace(params, validation=reduce(add, validation))
        return copy.copy(self.estimator).fit(train.inputs, train.labels, params)

    def load_intermediate_weights(self, sources: tuple[str, ...], seed: int, path: Path) -> Any:
        """Read the weights at `path`. If it is missing, first train a model on `sources` alone."""
        if not path.exists():
            checkpoint, label = path.with_suffix(".checkpoint"), "+".join(sources)
            rows = {(name, "train"): data.select_labelled_rows(name) for name in sources}
            params = FitParams(
                self.n_classes, seed, checkpoint_path=checkpoint, progress_label=label
            )
            self._fit(rows, list(sources), params).save_weights(path)
            checkpoint.unlink(missing_ok=True)
        return _read_weights(path)

    def fit_run(self, run: Run) -> Any:
        """Return the fitted estimator of `run`."""
        for split in data.list_splits(run):
            self._transform_split(split)
        weights, tracked_inputs, path = None, None, self.job.directory / "intermediate"
        source_recipe = self.recipe.intermediate_recipe
        is_reusable = source_recipe == run.recipe
        if run.has_intermediate_stage:
            executor = self if is_reusable else JobExecutor(self.job, self.store, source_recipe)
            weights = executor.load_intermediate_weights(*get_first_stage(run), path)
        if run.keeps_epochs:
            tracked_inputs = self._examples[run.target, "test"].inputs
        params = FitParams(
            self.n_classes,
            run.seed,
            initial_weights=weights,
            tracked_inputs=tracked_inputs,
            pool=self._examples[run.target, "train"],
            checkpoint_path=self.job.directory / run.key,
            progress_label=str(run),
        )
        estimator = self._fit(data.select_training_set(run), [run.target], params)
        if is_intermediate(run) and self.job.transfer and is_reusable:
            estimator.save_weights(path)
        return estimator

    def execute_run(self, run: Run) -> Result:
        estimator = self.fit_run(run)
        if run.keeps_weights:
            estimator.save_weights(run.weights_path)
        start_time, validation_f1 = time.monotonic(), math.nan
        predictions: list[dict[str, Any]] = []
        test, validation, train = ((run.target, name) for name in ("test", "validation", "train"))

        def predict_split(split: SplitId) -> NDArray:
            return estimator.predict_proba(self._examples[split].inputs)

        def add_prediction(name: str, split: SplitId, probabilities: NDArray) -> None:
            if not np.isfinite(probabilities).all():
                raise OxlError(f"Training diverged in the job {self.job}. Lower 'learning_rate'.")
            gold, suffix = splits(split[0])[split[1]], split[1]
            if name == "fold":
                gold, suffix = gold.iloc[held_out_rows], f"fold-{run.fold}-of-{N_FOLDS}"
            self.store.add_gold(key := f"{split[0]}-{get_fingerprint(split[0])}-{suffix}", gold)
            values = encode_probabilities(probabilities)
            predictions.append({"name": name, "split": key, "values": values})

        if not run.validation_only:
            add_prediction("test", test, predict_split(test))
        if run.has_validation_split:
            probabilities = predict_split(validation)
            validation_f1 = metrics.score(probabilities, data.load_labels(validation))
            if run.size == ALL and not run.validation_only:
                add_prediction("validation", validation, probabilities)
        if run.hatecheck:
            suite = (run.hatecheck, "test")
            add_prediction("hatecheck", suite, predict_split(suite))
        if run.fold is not None:
            held_out_rows = data.select_held_out_rows(run.target, run.fold)
            held_out = self._examples[train].take(held_out_rows)
            add_prediction("fold", train, probabilities := estimator.predict_proba(held_out.inputs))
            if not run.has_validation_split:
                validation_f1 = metrics.score(probabilities, held_out.labels)
        for epoch, probabilities in enumerate(estimator.history.tracked_probabilities, start=1):
            add_prediction(f"epoch-{epoch}", test, probabilities)
        provenance: dict[str, Any] = {name: version(name) for name in ("oxl", "numpy")}
        provenance |= {"python": platform.python_version(), "device": "CPU", "threads": 1}
        return Result(
            key=run.key,
            run=run.identity,
            n_train=len(data.select_training_rows(run)),
            n_classes=self.n_classes,
            epoch=estimator.history.best_epoch,
            validation_f1=validation_f1,
            seconds=estimator.history.seconds + time.monotonic() - start_time,
            provenance=provenance | estimator.get_provenance(),
            predictions=predictions,
        )


def _read_weights(path: Path) -> Any:
    from oxl.training.checkpoints import read_tensors

    return read_tensors(path)[0]["weights"]


def load_trained_model(run: Run) -> Any:
    """Return a neural run's fitted estimator. It is retrained if the cache lacks its weights."""
    job = Job(f"model-{run.key}", (run,))
    executor = JobExecutor(job, Store())
    with FileLock(job.directory.with_suffix(".lock")):
        if not run.weights_path.exists():
            executor.fit_run(run).save_weights(run.weights_path)
            shutil.rmtree(job.directory, ignore_errors=True)
    estimator: Any = executor.estimator
    weights = _read_weights(run.weights_path)
    estimator.module = estimator.build_module(executor.n_classes, [], weights)
    return estimator
