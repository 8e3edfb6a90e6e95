"""What the chapter on data hunger shows."""

import math
from collections.abc import Sequence

from oxl import metrics
from oxl.analysis import Grid
from oxl.analysis.comparisons import Comparison, Verdict, compare, gains, mean_gain, transfers
from oxl.analysis.published import published
from oxl.analysis.ranking import measure_ranking_gain
from oxl.analysis.uncertainty import LEVEL, mann_whitney
from oxl.display import charts, figures, monolingual, ranking, tables, words
from oxl.display.page import Html, folded, say, table
from oxl.experiments.plans import ALONE, LOO
from oxl.experiments.run import NONE


def _trained(grid: Grid, target: str) -> list[str]:
    return [size for size in grid.sizes(target) if size != NONE]


def target_only(grids: Sequence[Grid]) -> Html:
    panels = {
        words.language(target): {
            words.encoder(grid.study.encoder): figures.learning_curve(grid, target, ALONE)
            for grid in grids
        }
        for target in grids[0].study.tested
    }
    styles = charts.styles((grid.study.encoder for grid in grids), words.encoder)
    caption = (
        "Training on the target alone, with 95% bootstrap bands. At 0 labels the head is random, "
        f"and the dotted line is the majority baseline. {monolingual.setting(grids)}"
    )
    return figures.lines(panels, styles, figures.F1, caption, figures.majorities(grids[0]))


def target_only_reading(grid: Grid, size: str) -> Html:
    targets, largest = grid.study.tested, grid.sizes(grid.study.tested[0])[-1]
    part = [grid.cell(target, ALONE, size).f1.value for target in targets]
    most = [grid.cell(target, ALONE, largest).f1.value for target in targets]
    sentence = f"With {words.labels(size)} the model scores {words.score_range(part)}."
    if largest != size:
        steps = sorted(high - low for low, high in zip(part, most, strict=True))
        sentence += (
            f" Going on to {words.labels(largest)} changes that by "
            f"{words.span(map(words.signed, steps))} points."
        )
    return say(sentence)


def curves(grid: Grid, regimes: Sequence[str] = ()) -> Html:
    series = {
        words.language(target): {
            words.regime(regime): figures.learning_curve(grid, target, regime)
            for regime in regimes or grid.regimes(target)
        }
        for target in grid.study.tested
    }
    caption = (
        "Macro-F1 as target labels are added, by what was trained on first. The bands are 95% "
        "bootstrap intervals for the two solid lines, and the dotted line is the majority "
        f"baseline. {words.setting(grid.study)}"
    )
    return figures.lines(
        series, tables.regime_styles(grid.study), figures.F1, caption, figures.majorities(grid)
    )


def numbers(grid: Grid) -> Html:
    content = Html("")
    for target in grid.study.tested:
        rows = {
            f"{grid.cell(target, ALONE, size).n_train:,}": {
                words.regime(regime): grid.cell(target, regime, size)
                for regime in grid.regimes(target)
            }
            for size in grid.sizes(target)
        }
        caption = f"Test macro-F1 for {words.language(target)}. {words.setting(grid.study)}"
        content += tables.scores(rows, caption, metrics.macro_f1, "Labels")
    return folded("Every point of these curves, as tables", content)


def gain_curves(grid: Grid) -> Html:
    series = {}
    for target in grid.study.tested:
        sizes = {grid.cell(target, LOO, size).n_train: size for size in _trained(grid, target)}
        points = charts.frame({n: grid.gain(target, LOO, size) for n, size in sizes.items()})
        series[words.language(target)] = {words.regime(LOO): points}
    caption = (
        "What training on all the other languages first adds, with 95% bands from the paired "
        f"bootstrap. Above the dotted line it helps. {words.setting(grid.study)}"
    )
    zero = dict.fromkeys(series, 0.0)
    return figures.lines(
        series, tables.regime_styles(grid.study), "Gain in macro-F1 (points)", caption, zero
    )


def fading_finding(grid: Grid, size: str) -> str:
    """The pooled gain from LOO at the smallest size, at `size` and at the largest."""
    sizes = _trained(grid, grid.study.tested[0])
    sentences = [
        f"With {words.labels(each)}, macro-F1 changes by **{words.signed(gain.value)} points** "
        f"({' to '.join(map(words.signed, gain.interval))}), "
        f"{ranking.describe_gain(ranking.measure_loo_gain(grid, each))}."
        for each in sizes
        if each in (sizes[0], size, sizes[-1]) and (gain := mean_gain(grid, LOO, each))
    ]
    return (
        "These are the gains from training on all the other languages first, pooled over the "
        f"targets, with 95% intervals. {' '.join(sentences)}"
    )


def gain_reading(grid: Grid, size: str) -> Html:
    sizes = _trained(grid, grid.study.tested[0])
    found = compare({each: mean_gain(grid, LOO, each) for each in sizes})
    sentences = [
        f"The pooled gain in macro-F1 is clearly {direction} zero at {words.listed(clear)} labels."
        for verdict, direction in ((Verdict.HIGHER, "above"), (Verdict.LOWER, "below"))
        if (clear := [each for each in sizes if found[each].verdict is verdict])
    ]
    verdict = " ".join(sentences) or "At no size is the pooled gain clearly different from zero."
    ranking_gains = {
        (each, words.language(target)): measure_ranking_gain(grid, [(target, LOO, each)])
        for each in sizes
        for target in grid.study.tested
    }
    ranking_table = ranking.tabulate_gains(ranking_gains, "Labels", "The gain from LOO in ROC AUC.")
    return say(
        fading_finding(grid, size), f"{verdict} That allows for testing {len(sizes)} sizes."
    ) + folded("The gain in ROC AUC at every size", ranking_table)


def _mann_whitney(grid: Grid, target: str, size: str) -> float:
    return mann_whitney(*(grid.cell(target, regime, size).scores() for regime in (LOO, ALONE)))


def _loo(grid: Grid, size: str) -> dict[str, Comparison]:
    return {target: each for (target, _), each in gains(grid, size, [LOO]).items()}


def significance(grid: Grid, size: str) -> Html:
    found = _loo(grid, size)
    roc_auc_gains = compare({target: grid.gain(target, LOO, size, "roc_auc") for target in found})
    columns = {
        words.language(target): {
            "Target only": words.spread(grid.cell(target, ALONE, size).scores()),
            "After LOO": words.spread(grid.cell(target, LOO, size).scores()),
            "Difference": tables.gain_cell(comparison),
            "Mann-Whitney p": words.p_value(_mann_whitney(grid, target, size)),
            "Bootstrap p, Holm": words.p_value(comparison.holm_p),
            "Verdict": comparison.verdict,
            "Difference in ROC AUC": tables.gain_cell(roc_auc_gains[target]),
            "Collapsed, target only": ranking.format_collapsed([grid.cell(target, ALONE, size)]),
            "Collapsed, after LOO": ranking.format_collapsed([grid.cell(target, LOO, size)]),
        }
        for target, comparison in found.items()
    }
    rows = [
        {"Macro-F1": name} | {language: column[name] for language, column in columns.items()}
        for name in next(iter(columns.values()))
    ]
    return table(
        rows,
        f"With {words.labels(size)}: training on all the other languages first, against not doing "
        f"so. {tables.GAINS_NOTE} {ranking.COLLAPSE_NOTE} {words.setting(grid.study)}",
    )


def significance_reading(grid: Grid, size: str) -> Html:
    found = _loo(grid, size)
    passed = [
        words.language(target)
        for target, comparison in found.items()
        if comparison.difference.value > 0 and _mann_whitney(grid, target, size) < LEVEL
    ]
    outcome = f"a significant gain for {words.listed(passed)}" if passed else "no significant gain"
    theirs = published("significant of ten")["value"].iloc[0]
    named = {words.language(target): comparison for target, comparison in found.items()}
    return say(
        f"By the bootstrap, the score after LOO is {words.outcomes(named)}. The paper's test, "
        f"which looks at seeds alone and is not corrected, finds {outcome}.",
        f"At 10%, the paper reports significant gains in {theirs:.0f} of its 10 settings: Croatian "
        "and Slovenian with both encoders, Arabic with mBERT and English with cseBERT.",
    )


def regime_gains(grid: Grid, size: str) -> Html:
    found = gains(grid, size)
    caption = f"What each source adds to macro-F1 with {words.labels(size)}."
    return ranking.tabulate_sources(grid, found, [size], caption) + say(
        f"Over all sources, the score is {words.tally(found.values())}. The paper calls its own "
        "results for single sources inconclusive."
    )


def _auc_gains(grid: Grid, from_zero: bool) -> dict[tuple[str, str], Comparison]:
    return compare(
        {
            (t, r): grid.auc(t, r, from_zero) - grid.auc(t, ALONE, from_zero)
            for t, r in transfers(grid)
        }
    )


def auc(grid: Grid) -> Html:
    fractions = list(grid.fractions)
    if len(fractions) < 3:
        return say("The area **was not computed**: it needs two shares such as `10%` in `sizes`.")
    areas = {
        (words.regime(regime), words.language(target)): grid.auc(target, regime).value
        for regime in tables.regime_order(grid.study)
        for target in grid.study.tested
        if regime in grid.regimes(target)
    }
    caption = (
        f"Area under the curve of macro-F1 from 0 to {fractions[-1]} of the target labels, in "
        f"points; each column's highest is bold. {words.setting(grid.study)}"
    )
    entries = {place: (area, words.points(area)) for place, area in areas.items()}
    whole, trained = _auc_gains(grid, from_zero=True), _auc_gains(grid, from_zero=False)
    means = [
        words.signed(sum(c.difference.value for c in found.values()) / len(found))
        for found in (whole, trained)
    ]
    largest = words.reported("auc gain", decimals=0)
    shares = f"from {fractions[1]} to {fractions[-1]}"
    return (
        table(tables.with_best(entries, "Source"), caption)
        + say(
            f"Intermediate training changes the area by {means[0]} points on average, and the area "
            f"is {words.tally(whole.values())}. The paper finds that it helps in most cases; its "
            f"largest gains, both with cseBERT, are about {largest}.",
            "At 0, though, the target-only curve is a random head, which any transfer beats. The "
            "next table leaves that point out.",
        )
        + ranking.tabulate_sources(
            grid,
            trained,
            fractions[1:],
            f"What each source adds to the area {shares}.",
            f"What each source adds to ROC AUC, as a mean over the shares {shares}.",
        )
        + say(
            f"Without it the average is {means[1]} points, and the area is "
            f"{words.tally(trained.values())}."
        )
    )


def _amount(grid: Grid, target: str, labels: float) -> str:
    """A number of labels to two figures, or the end of the curve that it lies beyond."""
    sizes = _trained(grid, target)
    if labels == 0:
        return f"under {grid.cell(target, ALONE, sizes[0]).n_train:,}"
    if math.isinf(labels):
        return f"over {grid.cell(target, ALONE, sizes[-1]).n_train:,}"
    return f"{float(f'{labels:.2g}'):,.0f}"


def worth(grid: Grid) -> Html:
    entries = {}
    for regime in tables.regime_order(grid.study)[1:]:
        for target in grid.study.tested:
            if regime in grid.regimes(target):
                found = grid.worth(target, regime)
                value, low, high = (
                    _amount(grid, target, n) for n in (found.value, *found.interval)
                )
                place = words.regime(regime), words.language(target)
                entries[place] = found.value, f"{value} ({words.span([low, high])})"
    return table(
        tables.with_best(entries, "Source", [words.language(t) for t in grid.study.tested]),
        "Target labels that the target-only model needs to match zero-shot transfer, with 95% "
        f"bootstrap intervals; each column's highest is bold. {words.setting(grid.study)}",
    )


def worth_finding(grid: Grid) -> str:
    amounts = words.listed(
        f"**{_amount(grid, target, grid.worth(target, LOO).value)}** in {words.language(target)}"
        for target in grid.study.tested
    )
    return f"Counted in target labels, zero-shot transfer from all the others is worth {amounts}."


def worth_reading(grid: Grid) -> Html:
    return say(
        f"{worth_finding(grid)} Read these as orders of magnitude: where the curve is flat, a "
        "point of macro-F1 is many labels. The paper does not make this comparison."
    )


def answer(grid: Grid, size: str) -> Html:
    return say(
        f"With {words.model(grid.study)}: {worth_finding(grid)} {fading_finding(grid, size)}"
    )
