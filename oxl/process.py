"""Settings that last until the process exits, so only the command line and workers apply them."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_memory_management() -> None:
    """Collect garbage less often, and make glibc reuse freed memory.

    torch and transformers create a million objects on import, which each full collection visits.
    Memory that glibc returns to the system causes page faults in the next step.
    """
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
