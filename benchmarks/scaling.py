"""Compares a piece of work with the same at ten times the size."""

from collections.abc import Callable

from benchmarks.harness import MIB, Cost

MAX_TIMES = 11
NOISE_MIB = 4
"""How far the peaks of two runs on the same input lie apart, with where the allocator put things."""

_ROUNDS = 2


def scales_linearly(name: str, small: Callable[[], Cost], large: Callable[[], Cost]) -> bool:
    """Each is run in turn, and its least is taken, since a shared machine only ever adds time."""
    rounds = [(small(), large()) for _ in range(_ROUNDS)]
    seconds = [min(cost.cpu_seconds for cost in costs) for costs in zip(*rounds, strict=True)]
    peaks = [min(cost.peak_bytes for cost in costs) / MIB for costs in zip(*rounds, strict=True)]
    print(
        f"{name:<22}{seconds[0]:>5.2f} to {seconds[1]:>5.2f} CPU seconds, {seconds[1] / seconds[0]:>4.1f}x"
        f"{peaks[0]:>7.0f} to {peaks[1]:.0f} MiB",
        flush=True,
    )
    return seconds[1] <= MAX_TIMES * seconds[0] and peaks[1] <= peaks[0] + NOISE_MIB


def print_targets() -> None:
    print(f"The targets are {MAX_TIMES}x the time and the same memory, give or take {NOISE_MIB} MiB.")
