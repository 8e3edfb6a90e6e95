import html
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from notebook_cells import load_definitions

from oxl import OxlError

chapter = load_definitions("attention")


@given(st.text("<>&\"'ab غ", min_size=1), st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4))))
def test_shading_preserves_and_escapes_the_text(text, spans):
    rows = [(start, start + length, 0.5) for start, length in sorted(spans)]
    markup = chapter.shade_spans(
        text, pd.DataFrame(rows, columns=["start", "end", "value"]), 1, ("0", "0")
    )
    assert html.unescape(re.sub(r"</?(span|div)[^>]*>", "", markup)) == text
    assert markup.startswith('<div dir="auto"')


def test_a_layer_that_the_encoder_lacks_is_rejected():
    measures = ["probability", "importance", "layer-1", "layer-2"]
    explanations = pd.DataFrame({"measure": measures, "start": 0, "end": 2, "value": 0.5})
    assert "0.50" in chapter.show_word_weights("ab", explanations, 2, "").html
    with pytest.raises(OxlError, match=r"'layer'.* 2 layers"):
        chapter.show_word_weights("ab", explanations, 3, "")
