"""Jobs: runs that start from one intermediate model, and so share the work of training it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from oxl import paths
from oxl.experiments.run import ALL, Run
from oxl.training.registry import RECIPES, Recipe


@dataclass(frozen=True)
class Job:
    """No job needs another's output, so jobs can run in any order and on any machine."""

    key: str
    runs: tuple[Run, ...]

    @property
    def directory(self) -> Path:
        """The location of its checkpoints."""
        return paths.get_cache_directory() / "jobs" / self.key

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.runs[0].recipe]

    @property
    def transfer(self) -> Run | None:
        """One of its runs that needs the intermediate model, if there is one."""
        return next((run for run in self.runs if run.has_intermediate_stage), None)

    def __str__(self) -> str:
        run = self.transfer or self.runs[0]
        corpora, seed = get_first_stage(run)
        return f"{run.recipe} {run.encoder}".strip() + f" on {'+'.join(corpora)}, seed {seed}"


def get_first_stage(run: Run) -> tuple[tuple[str, ...], int]:
    """The corpora that a run trains on first, and the seed with which it does."""
    corpora = run.sources if run.has_intermediate_stage else (*run.sources, run.target)
    return corpora, run.seed if run.source_seed is None else run.source_seed


def is_intermediate(run: Run) -> bool:
    """Whether the run trains the intermediate model for transfer from its target."""
    return not run.sources and run.size == ALL and run.fold is None


def group_runs(runs: Iterable[Run]) -> list[Job]:
    """Group runs into jobs, preserving their order.

    Target-only runs join the job whose source is their corpus, where the full-data run is
    first and also serves as the intermediate model.
    """
    groups: dict[str, dict[str, Run]] = {}
    for run in runs:
        corpora, seed = get_first_stage(run)
        stage = [run.identity.get(name) for name in ("recipe", "encoder", "settings", "version")]
        stage += [seed, {name: run.identity["corpora"][name] for name in corpora}]
        if run.joint:
            stage.append(run.target)
        if RECIPES[run.recipe].trains_encoder and run.fold is not None:
            stage.append(run.fold)  # such runs are long, and can go to different nodes
        groups.setdefault(paths.compute_digest(stage), {})[run.key] = run
    return [
        Job(key, tuple(sorted(members.values(), key=lambda run: not is_intermediate(run))))
        for key, members in groups.items()
    ]
