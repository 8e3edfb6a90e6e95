"""A small, mild corpus in three languages, and tiny random encoders.

A language model wrote these sentences and their labels. They exercise the code, and no score on
them is a result.
"""

import csv
import itertools
import random
import re

PHRASES = {
    "toy-en": (
        "English",
        ["Well,", "Honestly,", "As usual,", "Look,", "Today", "I must say that"],
        ["your idea", "this comment", "your plan", "that answer", "the article"],
        ["is helpful", "is clear", "seems fair", "is very kind", "made my day", "is fine by me"],
        ["is silly", "is rubbish", "is very daft"],
    ),
    "toy-de": (
        "German",
        ["Also,", "Ehrlich,", "Wie immer,", "Schau,", "Na ja,", "Ich muss schon sagen,"],
        ["deine Idee", "der Kommentar", "dein Plan", "die Antwort", "der Artikel"],
        ["hilft", "ist klar", "wirkt fair", "ist sehr nett", "freut mich", "geht in Ordnung"],
        ["ist albern", "ist Müll", "ist sehr doof"],
    ),
    "toy-hr": (
        "Croatian",
        ["Pa,", "Iskreno,", "Kao i uvijek,", "Gledaj,", "Možda", "Moram reći da"],
        ["tvoja ideja", "ovaj komentar", "tvoj plan", "taj odgovor", "Čaša"],
        ["pomaže", "ima smisla", "djeluje pošteno", "me jako veseli", "vrijedi", "je u redu"],
        ["je glupost", "je smeće", "je velika budalaština"],
    ),
}
LANGUAGES = list(PHRASES)
COPIES = 2


def rows(name):
    """540 distinct texts, a third of them rude, in a fixed random order."""
    _, openers, subjects, kind, rude = PHRASES[name]
    examples = [
        (f"{opener} {subject} {ending}{'.!'[copy]}", "OFF" if ending in rude else "NOT")
        for opener, subject, ending, copy in itertools.product(
            openers, subjects, kind + rude, range(COPIES)
        )
    ]
    random.Random(0).shuffle(examples)
    return examples


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **{"delimiter": "\t", "lineterminator": "\n"} | options).writerows(table)


def entry(name, language="English", files='[{ name = "all.tsv", split = "pool" }]', more=""):
    return (
        f'[{name}]\nlanguage = "{language}"\ntitle = "Model-written toy corpus"\n'
        f'folder = "{name}"\nfiles = {files}\nlabels = {{ NOT = 0, OFF = 1 }}\n{more}\n'
    )


KINDS = 'kinds = { NONE = "NONE", HATE = "HATE", OFFN = "OFFN", PRFN = "PRFN" }'
SECOND_PAPER = {"hasoc": ["toy-task", "toy-aufgabe"], "external": ["toy-extra"], "others": []}


def rows_by_kind(name):
    """The same texts, with each rude ending as one of HASOC's kinds."""
    endings = dict(zip(PHRASES[name][-1], ["HATE", "OFFN", "PRFN"], strict=True))
    return [
        (text, next((kind for end, kind in endings.items() if end in text), "NONE"))
        for text, _ in rows(name)
    ]


def write_tasks(directory):
    """Two corpora like HASOC's and an external one, with texts that recur among them."""
    english, german = rows_by_kind("toy-en"), rows_by_kind("toy-de")
    upper_case = [(text.upper(), kind) for text, kind in english]
    corpora = {
        "toy-task": ("English", "en", english[:200] + upper_case[:40], english[200:300]),
        "toy-aufgabe": ("German", "de", german[:200], german[200:300]),
        "toy-extra": ("English", "en", upper_case[190:220] + english[300:480], english[480:]),
    }
    files = '[{ name = "train.tsv", split = "train" }, { name = "test.tsv", split = "test" }]'
    for name, (language, code, *splits) in corpora.items():
        for split, split_rows in zip(("train", "test"), splits, strict=True):
            write_table(directory / name / f"{split}.tsv", [("text", "label"), *split_rows])
        text = entry(name, language, files, f'code = "{code}"').replace("Model-written", name)
        yield text.replace("labels = { NOT = 0, OFF = 1 }", KINDS)


def write_corpora(directory):
    """Write the corpora and their catalogue, and return the catalogue's path."""
    entries = [entry("toy-check", files='[{ name = "all.tsv", split = "test" }]')]
    write_table(directory / "toy-check" / "all.tsv", [("text", "label"), *rows("toy-en")[:30]])
    for name, (language, *_) in PHRASES.items():
        write_table(directory / name / "all.tsv", [("text", "label"), *rows(name)])
        entries.append(entry(name, language, more='hatecheck = "toy-check"' * (name == "toy-en")))
    entries += write_tasks(directory)
    path = directory / "catalogue.toml"
    path.write_text("".join(entries), encoding="utf-8")
    return path


def write_encoder(directory, family="bert", width=32):
    """A cased, two-layer encoder with random weights, whose vocabulary is the corpus's words."""
    import torch
    import transformers

    texts = " ".join(text for name in PHRASES for text, _ in rows(name))
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "možda"]
    tokens += sorted(set(re.findall(r"\w+|\S", texts)))
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(directory)
    shape = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 4}
    shape |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 2 * width}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokens),
        pad_token_id=1,
        max_position_embeddings=300,
        initializer_range=0.1,
        **shape,
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    return str(directory)
