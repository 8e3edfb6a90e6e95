"""Named groups of tensors, with JSON metadata, in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from oxl import paths
from oxl.errors import OxlError

Weights = dict[str, Tensor]


def write_tensors(path: Path, groups: dict[str, Weights], metadata: dict[str, Any]) -> None:
    tensors = {
        f"{group}/{name}": tensor.contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with paths.write_atomically(path) as temporary_path:
        try:
            safetensors.torch.save_file(tensors, temporary_path, {"notes": json.dumps(metadata)})
        except safetensors.SafetensorError as error:
            raise OSError(f"{path}: {error}") from None


def read_tensors(path: Path) -> tuple[dict[str, Weights], dict[str, Any]]:
    groups: dict[str, Weights] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
            return groups, json.loads(file.metadata()["notes"])
    except safetensors.SafetensorError as error:
        raise OxlError(f"The cache file {path} is corrupt ({error}). Delete it.") from None
