"""The saved model format: a directory of JSON and safetensors files, which contain no code."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from oxl import paths
from oxl.classifier.metadata import ModelMetadata, format_model_card
from oxl.errors import OxlError
from oxl.training.calibration import Calibration
from oxl.training.registry import RECIPES
from oxl.training.stacking import Stack

FORMAT_VERSION = 3
"""Formats 1 and 2 lack some keys of `calibration` and `record`, which then take their defaults."""
MANIFEST = "oxl-model.json"


def write_model(directory: Path, stack: Stack, metadata: ModelMetadata) -> None:
    with paths.create_directory_atomically(directory) as temporary_directory:
        entries = []
        for index, member in enumerate(stack.members):
            (member_directory := temporary_directory / f"member-{index}").mkdir()
            try:
                entries.append(member.save(member_directory))
            except Exception as error:  # safetensors and tokenizers wrap I/O errors
                if isinstance(error, SafetensorError) or type(error) is Exception:
                    raise OSError(f"{directory} cannot be written: {error}") from None
                raise
        manifest = {
            "format": FORMAT_VERSION,
            "members": entries,
            "calibration": stack.calibration.model_dump(),
            "record": metadata.model_dump(),
        }
        model_card = format_model_card(metadata, stack.calibration)
        (temporary_directory / MANIFEST).write_text(json.dumps(manifest, indent=2), "ascii")
        (temporary_directory / "README.md").write_text(model_card, "utf-8")
        for path in temporary_directory.rglob("*.safetensors"):  # the library uses mode 0600
            shutil.copymode(temporary_directory / MANIFEST, path)


def read_model(directory: Path, verify: bool = True) -> tuple[Stack, ModelMetadata]:
    """With `verify`, it scores one text, which loads each encoder."""
    if not (directory / MANIFEST).is_file():
        raise OxlError(f"{directory} is not a model from `oxl train`: it has no {MANIFEST}.")
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        if manifest["format"] not in range(1, FORMAT_VERSION + 1):
            raise OxlError(
                f"{directory} has the model format {manifest['format']!r}, and this oxl reads "
                f"up to {FORMAT_VERSION}. Upgrade oxl."
            )
        members = [
            RECIPES[entry["kind"]].load_model(directory / f"member-{index}", entry)
            for index, entry in enumerate(manifest["members"])
        ]
        stack = Stack(members, Calibration(**manifest["calibration"]))
        if verify and np.isnan(stack.calibration.predict_proba(stack.compute_scores(["A test."]))):
            raise ValueError("it predicts NaN")
        return stack, ModelMetadata(**manifest["record"])
    except (OxlError, MemoryError):
        raise
    except Exception as error:  # JSON, safetensors, torch and scikit-learn raise different types
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise OxlError(f"The model in {directory} is corrupt ({reason}). Train it again.") from None
