"""Predict a CSV file's `text` column with a transformers pipeline. `oxl bench` times this.

With no batch size, it prints the fastest one for the file's first texts instead.
"""

import argparse
import csv
import sys
import time
from pathlib import Path

import transformers

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
SAMPLE_SIZE = 256

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("encoder")
parser.add_argument("file", type=Path)
parser.add_argument("batch_size", type=int, nargs="?")
arguments = parser.parse_args()

with arguments.file.open(encoding="utf-8", newline="") as file:
    texts = [row["text"] for row in csv.DictReader(file)]
pipeline = transformers.pipeline(
    "text-classification", arguments.encoder, truncation=True, max_length=256
)


def measure_seconds(batch_size: int) -> float:
    start_time = time.perf_counter()
    pipeline(texts[:SAMPLE_SIZE], batch_size=batch_size)
    return time.perf_counter() - start_time


if arguments.batch_size:
    outputs = pipeline(texts, batch_size=arguments.batch_size)
    rows = ([text, *output.values()] for text, output in zip(texts, outputs, strict=True))
    sys.stdout.reconfigure(encoding="utf-8")
    csv.writer(sys.stdout).writerows(rows)
else:
    pipeline(texts[:8])  # warm-up
    print(min(BATCH_SIZES, key=measure_seconds))
