"""Altair charts as SVG, in one theme. Text and axes take the page's colour, so dark mode works."""

import re
from collections.abc import Iterator
from html import escape
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd
import vl_convert

from oxl.display.page import Html, render_figure

TEXT_COLOR = "currentColor"
VEGA_LITE = "application/vnd.vegalite.v5+json"
"""The type of output that JupyterLab draws as an interactive chart."""
F1_TITLE = "Test macro-F1 (points)"
SYMBOLS = {"circle": "●", "square": "■", "triangle-up": "▲", "diamond": "◆", "triangle-down": "▼"}
# The languages have Okabe and Ito's colours, which colour-blind readers can distinguish.
STYLES = {
    "Target only": (TEXT_COLOR, "circle"),
    "All others (LOO)": ("#D55E00", "square"),
    "English": ("#2B8CCB", "triangle-up"),
    "German": ("#E69F00", "diamond"),
    "Arabic": ("#009E73", "triangle-down"),
    "Croatian": ("#CC79A7", "circle"),
    "Slovenian": ("#56B4E9", "square"),
    "Hindi": ("#B0704A", "circle"),
    "mbert": ("#8E7CDB", "circle"),
    "xlmr": ("#A6A130", "square"),
    "minilm": (TEXT_COLOR, "triangle-up"),
    "bert-de": ("#3FB0B0", "diamond"),
    "csebert": ("#D9667A", "triangle-down"),
    "svm": ("#C060C0", "diamond"),
    "Harmless": ("#8A8A8A", "circle"),
    "Offensive": ("#D9667A", "triangle-up"),
}
OTHER_COLORS = ("#6F8FAF", "#B0704A", "#5F8F4F", "#C060C0", "#8A8A8A")
THEME: Any = {
    "background": "transparent",
    "font": "sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "mark": {"color": TEXT_COLOR},
    "rule": {"color": TEXT_COLOR},
    "text": {"color": TEXT_COLOR},
    "point": {"filled": True, "opacity": 1},
    "title": {"color": TEXT_COLOR, "fontSize": 14, "anchor": "start", "frame": "group"},
    "legend": {"labelColor": TEXT_COLOR, "titleColor": TEXT_COLOR, "orient": "bottom"},
    "axis": {
        **{f"{part}Color": TEXT_COLOR for part in ("label", "title", "grid", "tick", "domain")},
        **{"gridOpacity": 0.1, "tickOpacity": 0.4, "domainOpacity": 0.4},
        **{"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"},
    },
}


def _get_styles(labels: pd.Series) -> dict[str, tuple[str, str]]:
    """A label without a style of its own takes the next unused one."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.sort_values()
    others = cycle(zip(OTHER_COLORS, SYMBOLS, strict=True))
    return {str(label): STYLES.get(label) or next(others) for label in labels.unique()}


def encode_color(labels: pd.Series) -> alt.Color:
    """Colour by a column. A language, regime or encoder has one colour throughout the book."""
    styles = _get_styles(labels)
    scale = alt.Scale(domain=list(styles), range=[color for color, _ in styles.values()])
    return alt.Color(f"{labels.name}:N", scale=scale, legend=None)


def encode_shape(labels: pd.Series) -> alt.Shape:
    """The point shapes that match `encode_color`."""
    styles = _get_styles(labels)
    scale = alt.Scale(domain=list(styles), range=[shape for _, shape in styles.values()])
    return alt.Shape(f"{labels.name}:N", scale=scale, legend=None)


def encode_label_count(counts: pd.Series) -> alt.X:
    """A logarithmic axis of target labels that can include 0."""
    minimum, maximum = int(counts.min()), int(counts.max())
    ticks = [n for n in (0, 16, 64, 256, 1000) if minimum <= n <= maximum / 2] + [maximum]
    return (
        alt.X(f"{counts.name}:Q", title="Target labels (logarithmic)")
        .scale(type="symlog", constant=12, domain=[minimum, maximum], nice=False, padding=6)
        .axis(values=ticks, format=",d")
    )


def plot_curves(points: pd.DataFrame, series: str, y_title: str = F1_TITLE) -> Any:
    """Lines of `value` against `n_train`, with bands from `low` to `high`, and any `baseline`."""
    base = alt.Chart(points).encode(
        encode_label_count(points["n_train"]), encode_color(points[series])
    )
    line = base.encode(alt.Y("value", title=y_title).scale(zero=False))
    layers = [
        base.mark_area(opacity=0.14).encode(y="low", y2="high"),
        line.mark_line(),
        line.mark_point().encode(encode_shape(points[series])),
    ]
    if "baseline" in points:
        layers.append(alt.Chart(points).mark_rule(strokeDash=[2, 3]).encode(y="mean(baseline)"))
    return alt.layer(*layers)


def show_chart(chart: Any, caption: str, panels: str | None = None, alt_text: str = "") -> Html:
    """Return a numbered figure. Its panels, one for each value of a column, stack on a phone.

    With `panels`, all the layers must use one data frame, and the panels share their numeric axes.
    """
    data, template = chart.data, chart.copy(deep=["layer"])
    if not isinstance(data, pd.DataFrame):
        spec = template.to_dict(validate=False)
        return render_figure(
            {alt_text or caption: _render_svg(spec)}, caption, _render_legend(spec)
        )
    data = data.loc[:, data.astype(object).map(pd.api.types.is_scalar).all()]
    template.data = data
    with alt.data_transformers.disable_max_rows():
        spec = template.to_dict(validate=False)
    records = spec["datasets"][spec["data"]["name"]]
    groups = data.reset_index(drop=True).groupby(panels) if panels else [("", data.reset_index())]
    rendered = {}
    for title, rows in groups:
        panel = spec | {"data": {"values": [records[index] for index in rows.index]}}
        if panels:
            panel = _share_axes(panel, data) | {"title": str(title)}
        description = f"{title}. {alt_text or _describe_data(spec, rows)}".removeprefix(". ")
        rendered[description] = _render_svg(panel)
    return render_figure(rendered, caption, _render_legend(spec))


def _find_encodings(spec: dict, *channels: str) -> Iterator[dict]:
    encodings = spec.get("encoding", {})
    yield from (encodings[name] for name in channels if "field" in encodings.get(name, {}))
    for layer in spec.get("layer", ()):
        yield from _find_encodings(layer, *channels)


def _share_axes(spec: dict, data: pd.DataFrame) -> dict:
    """Add an invisible layer at the extremes of `data`, which sets each numeric axis's domain."""
    extremes = {}
    for axis in "xy":
        fields = [
            encoding["field"]
            for encoding in _find_encodings(spec, axis, f"{axis}2")
            if encoding.get("type", "quantitative") == "quantitative"
            and encoding["field"] in data
            and not encoding.keys() & {"bin", "aggregate"}
        ]
        if fields:
            extremes[axis] = [float(data[fields].min().min()), float(data[fields].max().max())]
    padding = [
        {"mark": {"type": "point", "opacity": 0}, "data": {"values": [{"v": v} for v in values]}}
        | {"encoding": {axis: {"field": "v", "type": "quantitative"}}}
        for axis, values in extremes.items()
    ]
    outer = {key: spec[key] for key in ("width", "height", "datasets") if key in spec}
    inner = {key: value for key, value in spec.items() if key not in (*outer, "config", "$schema")}
    return outer | {"layer": [inner, *padding]}


def _describe_data(spec: dict, rows: pd.DataFrame) -> str:
    """Alt text: the plotted fields of a few rows, or of the first and last row of each colour."""
    encodings = _find_encodings(spec, "color", "x", "y")
    fields = [name for name in dict.fromkeys(e["field"] for e in encodings) if name in rows]
    if len(rows) > 12 and fields:
        groups = rows.groupby(fields[0] if any(_find_encodings(spec, "color")) else lambda _: 0)
        rows = pd.concat([groups.head(1), groups.tail(1)]).sort_index().head(12)
    records = rows[fields].round(1).to_dict("records")
    return "; ".join(", ".join(f"{k} {v}" for k, v in row.items()) for row in records) + "."


def _render_legend(spec: dict) -> str:
    """One legend for all the panels, unless an axis already names the colours."""
    color = next(_find_encodings(spec, "color"), {})
    axis_fields = {encoding["field"] for encoding in _find_encodings(spec, "x", "y")}
    if color.get("legend", True) or color["field"] in axis_fields or "scale" not in color:
        return ""
    labels, colors = (color["scale"].get(key, ()) for key in ("domain", "range"))
    shapes = next(_find_encodings(spec, "shape"), {}).get("scale", {}).get("range", ["square"])
    items = " ".join(
        f'<span style="white-space:nowrap;margin-right:1em"><span aria-hidden="true" '
        f'style="color:{escape(value)}">{SYMBOLS[shape]}</span> {escape(str(label))}</span>'
        for label, value, shape in zip(labels, colors, cycle(shapes), strict=False)
    )
    return f'<div class="oxl-legend">{items}</div>'


def _render_svg(spec: dict) -> str:
    """The SVG shrinks with its container, and grows to at most 1.3 times its size."""
    svg = vl_convert.vegalite_to_svg({"width": 280, "height": 190} | spec | {"config": THEME})
    style = 'style="width:100%;max-width:{:.0f}px;height:auto"'
    return re.sub(
        r'width="(\d+)" height="\d+"', lambda m: style.format(1.3 * int(m[1])), svg, count=1
    )
