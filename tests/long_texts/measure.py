"""Print the manual's table of long texts for one corpus.

The sentences in `neutral-*.txt` are model-written.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from oxl.classifier import Classifier, train
from oxl.corpora import splits

WORD_COUNTS, TEXT_COUNT, HARMLESS_COUNT, POOL_SIZE = (50, 200, 1000), 100, 600, 1000


@dataclass(frozen=True)
class CachingClassifier(Classifier):
    """The measured texts overlap, so each distinct window is scored once."""

    cache: dict = field(default_factory=dict)

    def compute_scores(self, texts):
        if missing := [text for text in dict.fromkeys(texts) if text not in self.cache]:
            self.cache.update(zip(missing, super().compute_scores(missing), strict=True))
        return np.array([self.cache[text] for text in texts])


def build_texts(padding, offensive_texts, word_count):
    """Return evenly spaced slices of the joined `padding`, without and with an offensive text."""
    random, words = np.random.default_rng(0), " ".join(padding).split()
    boundaries = np.cumsum([0, *(len(text.split()) for text in padding)])
    starts = boundaries[boundaries <= len(words) - max(WORD_COUNTS)]
    starts = starts[np.linspace(0, len(starts) - 1, len(offensive_texts)).astype(int)]
    harmless, offensive = [], []
    for start, text in zip(starts, offensive_texts, strict=True):
        end = start + word_count
        index = random.choice(boundaries[(start <= boundaries) & (boundaries <= end)])
        harmless.append(" ".join(words[start:end]))
        offensive.append(" ".join([*words[start:index], text, *words[index:end]]))
    return harmless, offensive


def measure_rates(model, corpus_id):
    """Return the percentage flagged, by padding and kind of text, for each word count."""
    model = CachingClassifier(model.members, model.calibration, model.metadata)
    rows = splits(corpus_id)["validation"]
    harmless, offensive = (rows["text"][rows["label"] == label].tolist() for label in (0, 1))
    probabilities = model.probabilities(offensive := offensive[:TEXT_COUNT])
    is_clear = probabilities >= np.quantile(probabilities, 0.75)
    paddings = {"corpus": harmless[:HARMLESS_COUNT]}
    if (path := Path(__file__).with_name(f"neutral-{corpus_id}.txt")).exists():
        sentences, random = path.read_text("utf-8").splitlines(), np.random.default_rng(0)
        paddings["neutral"] = [
            str(text) for _ in range(4) for text in random.permutation(sentences)
        ]
    rates = {}
    for name, padding in paddings.items():
        texts = {"alone": (padding, offensive)}
        texts |= {count: build_texts(padding, offensive, count) for count in WORD_COUNTS}
        for column, pair in texts.items():
            false_positives, flagged = map(model.predict, pair)
            kinds = {"harmless": false_positives, "offensive": flagged, "clear": flagged[is_clear]}
            for kind, predictions in kinds.items():
                rates.setdefault((name, kind), {})[column] = round(100 * predictions.mean())
    return pd.DataFrame(rates.values(), pd.MultiIndex.from_tuples(rates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--recipe")
    parser.add_argument("--labels", type=int, help="Train on 1,000 rows with this many labels.")
    arguments = parser.parse_args()
    frame = splits(arguments.corpus)["train"][["text", "label"]]
    if arguments.labels is not None:
        frame = frame.sample(POOL_SIZE, random_state=0)
        frame["label"] = frame["label"].head(arguments.labels)
    print(measure_rates(train(frame, recipe=arguments.recipe), arguments.corpus))
