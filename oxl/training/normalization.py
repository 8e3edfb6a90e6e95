"""The SVM's pre-processing: lower case, stop words, lemmas and stems, each from a library."""

from collections.abc import Callable, Sequence
from functools import cache

import regex
import simplemma
import Stemmer
import stopwordsiso

from oxl.errors import OxlError
from oxl.training.settings import SvmSettings

# Python's own \w stops at a vowel sign, and so would split Hindi words.
_TOKEN = regex.compile(r"\w+(?:'\w+)*|\X(?<!\s)")
NEGATIONS = {
    "en": r"no|nor|not|non|none|never|neither|nobody|no-?one|nothing|nowhere|cannot|without|hardly"
    r"|(ai|are|ca|could|dare|did|do|does|had|has|have|is|may|might|must|need|ought|sha|should|was"
    r"|were|wo|would)n'?t",
    "de": r"nein|nicht|nichts|nie|niemals|niemand\w*|kein\w*|ohne|weder",
    "hi": r"न|ना|नहीं|नहिं|नही|मत|बिना",
}
"""The stop words that are kept, because they invert a sentence's meaning."""


def normalize_texts(texts: Sequence[str], settings: SvmSettings, language: str) -> list[str]:
    """Apply the steps that `settings` enables. `language` is an ISO 639 code."""
    texts = [text.lower() if settings.lowercase else text for text in texts]
    enabled_steps = {name: step for name, step in _STEPS.items() if getattr(settings, name)}
    if not enabled_steps:
        return texts
    steps = []
    for name, step in enabled_steps.items():
        try:
            steps.append(step(language))
        except (KeyError, ValueError):
            raise OxlError(
                f"The setting '{name}' does not cover the language code '{language}'. Turn it "
                "off, or correct the corpus's 'code'."
            ) from None

    @cache
    def normalize_word(word: str) -> str:
        for step in steps:
            word = word and step(word)
        return word

    return [" ".join(filter(None, map(normalize_word, split_tokens(text)))) for text in texts]


def split_tokens(text: str) -> list[str]:
    """Split into words, and each mark or emoji between them."""
    return list(_TOKEN.findall(text.replace("’", "'")))


def _build_stop_word_filter(language: str) -> Callable[[str], str]:
    negation = regex.compile(NEGATIONS[language])
    stop_words = {word for word in stopwordsiso.stopwords(language) if not negation.fullmatch(word)}
    return lambda word: "" if word.lower() in stop_words else word


def _build_lemmatizer(language: str) -> Callable[[str], str]:
    code = {"hr": "hbs"}.get(language, language)
    simplemma.lemmatize("a", code)  # raises for an unsupported language

    def lemmatize_word(word: str) -> str:
        lemma = simplemma.lemmatize(word, code)
        return lemma.lower() if word.islower() else lemma

    return lemmatize_word


_STEPS = {
    "stop_words": _build_stop_word_filter,
    "lemmatise": _build_lemmatizer,
    "stem": lambda language: Stemmer.Stemmer(language).stemWord,
}
