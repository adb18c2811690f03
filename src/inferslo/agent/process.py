"""Settings for the agent's own process."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Call it once start-up is over and before threads start."""
    gc.freeze()  # What start-up made lives for ever, so collections need not walk it.
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each block's buffers to the kernel and faults them in again for the
        # next, which costs a tenth of the time on a backlog, and it keeps a heap for every thread.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)
        mallopt(_M_ARENA_MAX, 1)
