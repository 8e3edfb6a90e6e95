from oxl.analysis import audit
from oxl.corpora import corpus

LANGUAGES = ["en", "de", "ar", "hr"]


def test_every_released_row_is_accounted_for(committed_store):
    for name in LANGUAGES:
        sizes = audit.load_row_counts(name)
        parts = ["train", "validation", "test", "merged", "recurring", "cut"]
        assert sizes[parts].sum() == sizes["released"]
        assert sizes["train"] == corpus(name).train_rows


def test_the_committed_counts_are_those_of_the_real_files(real_corpora, monkeypatch):
    def load_counts():
        return [
            audit.load_release_counts().to_dict(),
            *(audit.load_row_counts(name).to_dict() for name in LANGUAGES),
        ]

    recomputed = load_counts()
    monkeypatch.delenv("OXL_BOOK_STORE")
    assert load_counts() == recomputed
    assert (
        recomputed[0]["arabic_rows"] + recomputed[0]["arabic_swallowed"]
        == recomputed[0]["arabic_official"]
    )
