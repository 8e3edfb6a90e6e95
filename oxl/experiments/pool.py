"""Worker processes that each have a device, and that exit with their parent."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from loky.backend import get_context
from tqdm import tqdm

from oxl.errors import OxlError
from oxl.experiments.worker import OUT_OF_MEMORY


@contextmanager
def create_pool(gpu_indices: Sequence[int | None] = (None,)) -> Iterator[Executor]:
    """A process for each entry, bound to that GPU if it names one."""
    # Unlike the standard way to start a process, loky's does not run the caller's script again.
    context = get_context("loky")
    gpu_queue = context.SimpleQueue()
    for gpu in gpu_indices:
        gpu_queue.put(gpu)
    exit_reader, exit_writer = context.Pipe(duplex=False)
    arguments = gpu_queue, exit_reader
    executor = ProcessPoolExecutor(len(gpu_indices), context, _initialize_worker, arguments)
    try:
        yield executor
    except BrokenExecutor:
        raise OxlError(f"A worker was killed. The most likely cause: {OUT_OF_MEMORY}") from None
    except OxlError as error:
        raise error from None
    finally:
        exit_writer.close()
        executor.shutdown(cancel_futures=True)


def _initialize_worker(gpu_queue: Any, exit_reader: Any) -> None:
    def exit_with_parent() -> None:
        exit_reader.poll(None)  # the other end closes even if the parent gets SIGKILL
        os._exit(1)

    tqdm.set_lock(threading.RLock())  # the default is a semaphore that outlives the process
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if (gpu := gpu_queue.get()) is not None:
        import torch

        torch.cuda.set_device(gpu)
