import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from oxl.analysis.comparisons import Comparison
from oxl.analysis.scores import to_csv
from oxl.analysis.uncertainty import Estimate
from oxl.display import formatting, page, plots
from oxl.display.tables import show_table

ATTACK = '"><script>alert(1)</script> ![x](http://example.org/x) <img src=x onerror=y>'


def list_tags(content):
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(content.html)
    return tags - {"em", "strong", "code"}


def render_every_element(text):
    frame = pd.DataFrame({text: [text]}, index=pd.Index([text], name="row"))
    content = (
        show_table(frame, text)
        + page.say(text)
        + page.show_bullets([text])
        + page.show_command(text)
    )
    return page.show_folded(text, content) + page.render_figure({text: ""}, text)


@given(st.text("<>&\"'/[]()!*`ab \n", min_size=2))
@example(ATTACK)
def test_text_stays_text(text):
    assert list_tags(render_every_element(text)) == list_tags(render_every_element("plain"))


def create_points(series, panels):
    points = pd.DataFrame({"series": series, "panel": panels, "n_train": 16, "value": [40, 90]})
    return points.assign(low=points["value"] - 5, high=points["value"] + 5)


def test_text_stays_text_in_a_chart():
    chart = plots.plot_curves(create_points(ATTACK, ATTACK), "series", ATTACK)
    assert not {"script", "img"} & list_tags(plots.show_chart(chart, ATTACK, panels="panel"))


def test_panels_share_their_axes_and_have_their_own_alt_text():
    chart = plots.plot_curves(create_points("German", ["a", "b"]), "series")
    html = plots.show_chart(chart, "", panels="panel").html
    first, second = (re.findall(r">(\d+)</text>", svg) for svg in html.split("<svg")[1:])
    assert first == second
    assert {"40", "80"} <= set(first)
    assert re.findall(r'aria-label="(\w)\..*?value (\d+)', html) == [("a", "40"), ("b", "90")]


def test_text_stays_text_in_a_spreadsheet():
    table = pd.DataFrame({"encoder": ["=cmd()", "mbert"], "score": [-1.5, 2]})
    assert to_csv(table).splitlines()[1:] == ["'=cmd(),-1.5", "mbert,2.0"]


def test_wording_follows_the_numbers():
    higher, lower, unclear = (
        Comparison(Estimate(value, np.array([value])), p)
        for value, p in [(1, 0.01), (-1, 0.01), (1, 0.2)]
    )
    assert formatting.describe_verdicts({"A": unclear}) == "not clearly higher or lower for A"
    assert formatting.describe_verdicts({"A": lower, "B": higher, "C": unclear, "D": higher}) == (
        "higher for B and D, lower for A, and not clearly higher or lower for C"
    )
    assert formatting.count_verdicts([higher, unclear]) == "clearly higher in 1 of 2 cases"
    assert formatting.format_signed(-0.0001) == "+0.0"
    assert formatting.format_mean(np.array([0.5])) == "50.0"


def test_only_one_seed_gets_the_note_on_the_test_sample():
    notes = ["test sample only" in formatting.describe_seeds(n) for n in ([1], [1, 5], [3])]
    assert notes == [True, True, False]


def test_the_best_value_of_each_column_is_bold():
    frame = pd.DataFrame({"x": [None, 2.0], "y": [1.0, -3.0]}, index=["a", "b"])
    cells = re.findall("<td>(.*?)</td>", show_table(frame, "", best=True).html)
    assert cells == ["–", "<strong>1.0</strong>", "<strong>2.0</strong>", "−3.0"]
