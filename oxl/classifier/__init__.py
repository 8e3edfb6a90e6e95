"""Training, saving and applying a classifier for a user's file."""

from oxl.classifier.evaluation import evaluate
from oxl.classifier.inference import predict, write_csv
from oxl.classifier.model import Classifier, load
from oxl.classifier.pipeline import train
from oxl.classifier.selection import select

__all__ = ["Classifier", "evaluate", "load", "predict", "select", "train", "write_csv"]
