"""Warns when the full package hides a different version of inferslo-instrument."""

import functools
import importlib.util

from inferslo.instrument.safety import guarded, warn


@functools.cache
@guarded
def warn_if_shadowed() -> None:
    """With both distributions installed the full one's code runs, so upgrading the other has no effect."""
    running_alone = "inferslo_instrument" in __file__
    if running_alone or not importlib.util.find_spec("inferslo_instrument"):
        return
    from importlib import metadata  # It is slow to import, and seldom needed.

    full, small = (
        next((found.version for found in metadata.distributions(name=name)), None)
        for name in ("inferslo", "inferslo-instrument")
    )
    if full and small and full != small:
        warn(
            "inferslo %s is in use, and inferslo-instrument %s is not; install the same version of both, "
            "or uninstall one",
            full,
            small,
        )
