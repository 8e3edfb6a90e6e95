"""The training device, its precision, threads, memory and clock."""

import ctypes
import gc
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from oxl.errors import OxlError

PRECISIONS = ("float32", "bfloat16")


def get_default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def get_processor_name() -> str:
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


def list_gpu_memory() -> list[int]:
    return [
        torch.cuda.get_device_properties(i).total_memory for i in range(torch.cuda.device_count())
    ]


def uses_mixed_precision(device: torch.device) -> bool:
    """Whether to autocast to bfloat16: as `OXL_PRECISION` says, or else on a capable GPU."""
    requested = os.environ.get("OXL_PRECISION", "")
    if requested not in ("", *PRECISIONS):
        raise OxlError(f"OXL_PRECISION is '{requested}'. Set it to {' or '.join(PRECISIONS)}.")
    if requested:
        return requested == "bfloat16"
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def get_precision(device: torch.device) -> str:
    return PRECISIONS[uses_mixed_precision(device)]


@contextmanager
def use_single_thread() -> Iterator[None]:
    """A probe's head is too small to gain from a second thread."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def release_memory() -> None:
    """Return the previous model's memory to the system."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def read_clock() -> float:
    """Return `time.perf_counter()` after all queued GPU work has finished."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def measure_seconds(function: Callable[..., object], *arguments: Any) -> float:
    start_time = read_clock()
    function(*arguments)
    return read_clock() - start_time


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({get_processor_name()})"
