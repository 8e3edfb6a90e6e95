import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxl.corpora import splits
from oxl.display import quoting
from oxl.display.page import Html, show_quote
from oxl.display.quoting import mask_personal_data


def test_names_addresses_and_links_are_masked():
    masked = mask_personal_data("@USER @Jo_Doe: jo@example.org, https://example.org/jo ok")
    assert masked == f"@USER @{'•' * 6}: {'•' * 14}, {'•' * 22} ok"


def quote_first_text(texts):
    return show_quote(texts[0])


def test_examples_are_folded_behind_a_warning(real_corpora):
    output = quoting.quote_examples("de", quote_first_text).html
    assert output.startswith('<details class="oxl-fold"><summary><strong>Content warning')
    assert html.escape(mask_personal_data(splits("de")["test"]["text"][0])) in output


def test_an_absent_or_private_corpus_is_not_quoted():
    assert "oxl data fetch de" in quoting.quote_examples("de", quote_first_text).html
    for name in ("sl", "toy-en"):
        assert "none of its texts" in quoting.quote_examples(name, Html).html


@pytest.mark.parametrize(
    ("template", "private"),
    [
        ("ask u/{} today", "jo-doe_7"),
        ("ask /U/{}.", "Jo"),
        ("write to {} today", "jo.doe+x@mail.example.org"),
        ("call {} today", "555 0199"),
        ("call {}.", "+44 (0)20 7946-0000"),
        ("call {}, please", "(202) 555.0147"),
        ("رقم {}", "٠١٠٠٥٥٥٠١٢٣"),
    ],
)
def test_private_details_are_masked(template, private):
    assert mask_personal_data(template.format(private)) == template.format("•" * len(private))


def test_ordinary_numbers_and_slashes_stay():
    text = "@USER In 2019 you/they paid 1,250,000 for 3.5 hectares, see the menu/list"
    assert mask_personal_data(text) == text


@given(st.text("u/@+ .-01aé(\n"))
def test_masking_keeps_the_length(text):
    assert len(mask_personal_data(text)) == len(text)
