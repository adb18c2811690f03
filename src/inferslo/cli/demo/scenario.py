"""All that is scripted: the servers, what is sent to them, and when that surges."""

from inferslo.cli.demo.simulation import Hook, Incident, Server, Simulation, Sizes, Traffic
from inferslo.units import DAY, HOUR, MINUTE

HISTORY_SECONDS = DAY
CALM_SECONDS = MINUTE
SURGE_SECONDS = 12 * MINUTE
SURGE_FACTOR = 3
REPEAT_SECONDS = 3 * HOUR
REACTION_SECONDS = 30
"""From a page until the on-call has the application follow advice."""
COST = {"hardware": [{"name": "simulated-gpu", "usd_per_hour": 0.9}]}

_SURGES = 7 * DAY // REPEAT_SECONDS
_SERVERS = (
    Server(
        slots=4,
        step_seconds=0.0031,
        step_seconds_per_request=0.0002,
        prefill_tokens_per_second=30_000,
        kv_cache_tokens=16_000,
        timeout_seconds=120,
        queue_limit=512,
    ),
    Server(model="qwen-2.5-1.5b", step_seconds=0.002, local=False),
)
_TRAFFIC = (
    Traffic(1.4, Sizes(900, 90, 0.4, 1.1, most_output_tokens=800), "/chat"),
    Traffic(0.4, Sizes(1_500, 120, 0.4, 0.9, most_output_tokens=800), "/summarize"),
    Traffic(0.2, Sizes(300, 6, 0.4, 0.4), "/classify", model=_SERVERS[1].model),
)


def simulation(opening: float, seed: int, hook: Hook) -> Simulation:
    """Return the service as it is a day before `opening`."""
    start, onset = opening - HISTORY_SECONDS, opening + CALM_SECONDS
    # Quiet hours also keep start-up short, since every request of the history is simulated.
    quiet = Incident("queueing", start, opening - 3 * HOUR, strength=0.12)
    stray_failures = Incident("unknown", start, opening, strength=0.0002)
    onsets = (onset + number * REPEAT_SECONDS for number in range(_SURGES))
    surges = (Incident("queueing", at, at + SURGE_SECONDS, SURGE_FACTOR) for at in onsets)
    return Simulation(_TRAFFIC, _SERVERS, [quiet, stray_failures, *surges], seed=seed, start=start, hook=hook)


def surging(opening: float, now: float) -> bool:
    earlier, elapsed = divmod(now - opening - CALM_SECONDS, REPEAT_SECONDS)
    return 0 <= earlier < _SURGES and elapsed < SURGE_SECONDS
