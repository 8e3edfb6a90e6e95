"""The first paper's results as tidy data frames, which the chapters analyse with pandas."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from oxl import encoders
from oxl.analysis.grid import Cell, Grid
from oxl.corpora import corpus, load_catalogue
from oxl.experiments import Result, Store, Study, obtain
from oxl.experiments.plans import ALONE, LOO, SHARED_SEED

LABELS = ["model", "recipe", "encoder", "target", "language", "regime", "source", "size"]
VALUES = ["n_train", "seed_count", "shares_intermediate", "cell", "f1", "majority"]
Point = tuple[str, str, str]
"""A target, a regime and a size."""


def get_language_name(name: str) -> str:
    """A corpus's language, with its id if an earlier corpus of its study has that language too."""
    entry = corpus(name)
    peers = (peer for peer in load_catalogue().values() if bool(peer.kinds) == bool(entry.kinds))
    first = next((peer.id for peer in peers if peer.language == entry.language), entry.base)
    return entry.language if first == entry.base else f"{entry.language} ({entry.base})"


def get_regime_name(regime: str) -> str:
    return {ALONE: "Target only", LOO: "All others (LOO)"}.get(regime) or get_language_name(regime)


def get_encoder_name(encoder: str) -> str:
    return re.sub(r"[`\s]", "_", encoders.get_identity(encoder))


def get_model_name(study: Study) -> str:
    """Such as 'probe on minilm', followed by any changed settings."""
    changes = "".join(f", {name} {value}" for name, value in study.settings.items())
    return f"{study.recipe} on {get_encoder_name(study.encoder)}{changes}"


def load_results(
    studies: Sequence[Study],
    sizes: Iterable[str | int],
    regimes: Sequence[str] = (),
    train: bool = True,
    finetuned: Sequence[str] = (),
) -> pd.DataFrame:
    """Return a row for each model, target, regime and size. No `regimes` means all of them.

    `cell` has the row's runs, one for each seed. `f1` and `majority` are estimates of their
    macro-F1 and of the majority baseline's. The labels are categories in the order of the study.

    Missing runs are trained if `train` is true, and are left out otherwise. For each encoder in
    `finetuned`, its stored fine-tunings come first, then the probe on that encoder at the same
    points. Those runs are never trained here.
    """
    store, size_names = Store(), list(dict.fromkeys(map(str, sizes)))
    if train:
        runs = [run for study in studies for run in study.grid(size_names, regimes)]
        obtain([*map(studies[0].get_majority_run, studies[0].target_languages), *runs], store)
    stored, points = store.results(), list(_list_points(studies[0], size_names, regimes))
    models: dict[str, tuple[Study, dict[Point, Cell]]] = {}
    reference_points = dict.fromkeys(finetuned, points)
    for recipe in ("finetune", "probe"):
        for encoder in finetuned:
            study = studies[0].but(recipe=recipe, encoder=encoder, settings={})
            cells = _find_cells(study, reference_points[encoder], stored, store)
            models[get_model_name(study)], reference_points[encoder] = (study, cells), list(cells)
    for study in studies:
        models[get_model_name(study)] = study, _find_cells(study, points, stored, store)
    majorities = {
        target: Cell([stored[key]], store)
        for target in studies[0].target_languages
        if (key := studies[0].get_majority_run(target).key) in stored
    }
    return _create_frame(studies[0], size_names, models.values(), majorities)


def tabulate_grid(grid: Grid) -> pd.DataFrame:
    """Return the frame of `load_results` for a `Grid`."""
    study, target = grid.study, grid.study.target_languages[0]
    sizes = grid.sizes(target)
    cells = {
        (target, regime, size): grid.cell(target, regime, size)
        for target in study.target_languages
        for regime in grid.list_regimes(target)
        for size in sizes
    }
    return _create_frame(
        study,
        sizes,
        [(study, cells)],
        {t: grid.get_majority_cell(t) for t in study.target_languages},
    )


def compute_gains(results: pd.DataFrame) -> pd.DataFrame:
    """Pair each row that has a source with the target-only row of its model, target and size.

    Adds `before`, the target-only cell, and the estimates `gain` (macro-F1) and `roc_auc_gain`.
    """
    keys, is_alone = ["model", "target", "size"], results["regime"] == ALONE
    before = results.loc[is_alone, [*keys, "cell"]].rename(columns={"cell": "before"})
    gains = results[~is_alone].merge(before, on=keys)
    pairs = list(zip(gains["cell"], gains["before"], strict=True))
    return gains.assign(
        gain=[after.f1 - alone.f1 for after, alone in pairs],
        roc_auc_gain=[after.roc_auc - alone.roc_auc for after, alone in pairs],
    )


def list_predictions(cell: Cell, split: str = "test") -> pd.DataFrame:
    """Return a row for each seed and example, with `label`, `probability` and `prediction`."""
    return pd.concat(
        [
            cell.store.gold(result.split(split)).assign(
                seed=result.run["seed"],
                probability=1 - result.probabilities(split)[:, 0],
                prediction=result.probabilities(split).argmax(axis=1),
            )
            for result in cell.results
        ],
        ignore_index=True,
    )


def _list_points(study: Study, sizes: Sequence[str], regimes: Sequence[str]) -> Iterator[Point]:
    for target in study.target_languages:
        for regime in study.get_sources_by_regime(target):
            if not regimes or regime in regimes:
                yield from ((target, regime, size) for size in sizes)


def _find_cells(
    study: Study, points: Iterable[Point], stored: dict[str, Result], store: Store
) -> dict[Point, Cell]:
    """Seeds that share one intermediate model are used only if the store has more of them."""
    cells = {}
    for point in points:
        results: list[Result] = []
        for variant in (study, study.but(source_seed=SHARED_SEED)):
            if len(results) < len(study.seeds):
                keys = (run.key for run in variant.cell(*point))
                results = max(results, [stored[key] for key in keys if key in stored], key=len)
        if results:
            cells[point] = Cell(results, store)
    return cells


def _create_frame(
    study: Study,
    sizes: Sequence[str],
    models: Iterable[tuple[Study, dict[Point, Cell]]],
    majorities: dict[str, Cell],
) -> pd.DataFrame:
    rows: list[dict[str, Any]] = [
        {
            "model": get_model_name(model),
            "recipe": model.recipe,
            "encoder": get_encoder_name(model.encoder),
            "target": target,
            "language": get_language_name(target),
            "regime": regime,
            "source": get_regime_name(regime),
            "size": size,
            "n_train": cell.n_train,
            "seed_count": len(cell.results),
            "shares_intermediate": cell.shares_intermediate,
            "cell": cell,
            "f1": cell.f1,
            "majority": majorities[target].f1,
        }
        for model, cells in models
        for (target, regime, size), cell in cells.items()
        if target in majorities
    ]
    frame = pd.DataFrame(rows, columns=[*LABELS, *VALUES])
    regimes = [ALONE, *study.languages, LOO]
    orders = {
        "target": study.target_languages,
        "language": list(map(get_language_name, study.target_languages)),
    }
    orders |= {"regime": regimes, "source": list(map(get_regime_name, regimes)), "size": sizes}
    return frame.astype(
        {name: pd.CategoricalDtype([*orders.get(name, frame[name].unique())]) for name in LABELS}
    )
