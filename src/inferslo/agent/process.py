"""Settings for the agent's own process."""

import ctypes
import gc
import importlib
import platform
import sys
import warnings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def import_lean() -> None:
    """Call it before the agent is imported. Collections are off from here until `tune`."""
    if "fastapi" in sys.modules:
        return
    from pydantic import BaseModel

    gc.disable()  # Start-up makes hardly any garbage, and would spend a twentieth of its time looking.
    # requests loads this, at 2.5 MiB, to guess the encoding of replies. Ours are protobuf.
    sys.modules.setdefault("charset_normalizer", None)  # type: ignore[arg-type]
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")
    # FastAPI loads this only to check that no route uses it.
    sys.modules.setdefault("pydantic.v1", None)  # type: ignore[arg-type]
    # FastAPI defines some forty models for the OpenAPI document. They can be built when it is asked for.
    BaseModel.model_config["defer_build"] = True
    try:
        importlib.import_module("fastapi")
    finally:
        del BaseModel.model_config["defer_build"]


def tune() -> None:
    """Call it once start-up is over and before threads start."""
    gc.enable()
    gc.freeze()  # What start-up made lives for ever, so collections need not walk it.
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each block's buffers to the kernel and faults them in again for the
        # next, which costs a tenth of the time on a backlog, and it keeps a heap for every thread.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)
        mallopt(_M_ARENA_MAX, 1)
