"""Which of a log's keys means which field."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from inferslo.collector.columns.markers import KIND_NAMES, MARKER_NAMES, Markers
from inferslo.config.sources import DURATIONS, PER_SECOND, split_field
from inferslo.instrument.token_counts import COUNT_FIELDS
from inferslo.records import LABELS

PREFIX_TIME = "(line prefix)"
"""The key under which a format puts the time that a logger wrote before the record."""

# Earlier names win. Case and punctuation do not matter, but a dot says that the name may be nested.
_NAMES = {
    "ts": "ts end_ts end_time ended_at finished_at completed_at timestamp time datetime date_time "
    "timestamp_utc time_utc ts_ms ts_us ts_ns ts_s timestamp_ms timestamp_us timestamp_ns timestamp_s "
    "time_unix_nano time_iso8601 time_local time.timestamp asctime date line_prefix",
    "start_ts": "start_ts start_time started_at arrival_time received_at",
    "latency": "latency latency.total total_latency e2e_latency end_to_end_latency request_latency "
    "request_time duration request_duration total_duration total_time response_time elapsed "
    "elapsed_time took response_latency",
    "ttft": "ttft time_to_first_token first_token_latency",
    "queue_wait": "queue_wait queue_wait_time queue_time queue_duration queue time_in_queue",
    "input_tokens": "input_tokens prompt_tokens context_tokens tokens.input tokens.in tokens.prompt "
    "input_toks input_token_count prompt_token_count num_input_tokens num_prompt_tokens "
    "number_input_tokens request_tokens",
    "output_tokens": "output_tokens completion_tokens generated_tokens tokens.output tokens.out "
    "tokens.completion output_toks output_token_count completion_token_count num_output_tokens "
    "num_generated_tokens number_output_tokens response_tokens",
    "cached_input_tokens": "cached_input_tokens cached_tokens cached_prompt_tokens tokens.cached "
    "cache_read_tokens input_token_details.cache_read prompt_cache_hit_tokens",
    "cache_write_tokens": "cache_write_tokens cache_creation_tokens input_token_details.cache_creation "
    "prompt_tokens_details.cache_creation_tokens",
    "cache_write_1h_tokens": "cache_write_1h_tokens",
    "reasoning_tokens": "output_token_details.reasoning",
    "attempts": "attempts",
    "cost_usd": "cost.usd response_cost",
    "cache_hit": "cache_hit",
    "status": "status outcome status.code http_status http_status_code response_code response_status "
    "response_status_code result_signature success is_success succeeded ok",
    "code": "code",
    "error": "error.code error error.type error.message error_msg err err.type err.message "
    "exception exception.type exception.message error_class error_str error_reason errors stream_error "
    "failure failure_reason failed is_error has_error errored",
    "error_kind": "error_kind",
    "finish_reason": "finish_reason finish_reasons stop_reason done_reason",
    "grpc_status": "grpc.status grpc.code grpc.status_code",
    "response_flags": "response_flags",
    "from_upstream": "from_upstream",
    "response_bytes": "response_bytes body_bytes_sent bytes_sent",
    "stall_ms": "stall_ms",
    "is_request": "is_request",
    "method": "method http_method request_method",
    "user_agent": "user_agent http_user_agent user_agent.original",
    "route": "route http_route endpoint path url.path request_path uri request_uri request_url url request",
    "model": "model model.name model.id",
    "provider": "provider provider.name gen_ai.system",
    "tenant": "tenant tenant.id",
    "priority": "priority",
    "stream": "stream streaming is_stream is_streaming",
    "cold_start": "cold_start",
    "degraded": "degraded",
    "request_id": "request.id req_id x_request_id",
    "call_id": "call_id litellm_call_id",
    "will_retry": "will_retry",
    "deployment": "deployment",
    "traceparent": "traceparent",
    **MARKER_NAMES,
}
for _path, _field in COUNT_FIELDS.items():
    # Outside a usage object, `total_input_tokens` is more likely a day's sum than a request's count.
    _parent = "usage." if _path.startswith("total_") and _field != "total_tokens" else ""
    _NAMES[_field] = f"{_NAMES.get(_field, '')} {_parent}{_path}"
_ENDS = frozenset(("endts", "endtime", "endedat", "finishedat", "completedat"))
_KINDS = [name.replace("_", "") for name in KIND_NAMES.split()]
# Any other object may describe something else: `cache.status` is not the request's.
_CONTAINER_NAMES = (
    "usage usagemetadata tokens tokenusage timing timings latency metrics stats request req response res "
    "resp result http httprequest llm genai inference attributes fields data payload jsonpayload record "
    "extra context labels meta metadata details event"
)
_CONTAINERS = frozenset(_CONTAINER_NAMES.split())
_DEEPEST = 5
_LONGEST_KEY = 200
_PLURAL = re.compile(r"(?:[qQ]ueue|[dD]uration|[tT]ime|ttft)s$")
"""These do not end in the unit `s`."""
_UPTIME = "record.elapsed"
"""Loguru's time since the program started."""
_PUNCTUATION = re.compile(r"[\W_]+")


def squash(key: str) -> str:
    """Return what is left of a name without case and punctuation: `Latency (µs)` is `latencyus`."""
    return _PUNCTUATION.sub("", key.casefold().replace("μ", "u").replace("$", "usd"))


def _spellings() -> Iterator[tuple[str, str, float | None]]:
    for field, names in _NAMES.items():
        if field in DURATIONS:
            for name in names.split():
                yield from ((f"{name}.{unit}", field, per_second) for unit, per_second in PER_SECOND.items())
        # A bare `queue` is a queue's name or length.
        yield from ((name, field, None) for name in names.split() if name != "queue")


_ALIASES = {
    squash(name): (rank, field, unit) for rank, (name, field, unit) in reversed(list(enumerate(_spellings())))
}
_PARENTS = _CONTAINERS | {squash(name.rpartition(".")[0]) for name, _, _ in _spellings() if "." in name}


class Origin(Struct, frozen=True):
    """Where a field's values are."""

    key: str
    per_second: float | None = None
    minus: str | None = None
    """Another key, whose instant is subtracted."""
    implied: bool = False
    """Whether it is a guess that holds only for some values: a difference where both sides are dates, or
    nginx's `request` where it is an HTTP request line."""

    def __str__(self) -> str:
        return self.key if self.minus is None else f"{self.key}-{self.minus}"


class Names:
    """The usual names, with a source's `fields:` in place of those for the fields that it maps."""

    def __init__(self, fields: Iterable[tuple[str, str]], where: Iterable[str] = ()) -> None:
        """`where` has more keys to read."""
        self.mapped = {split_field(name)[0]: (key.strip(), split_field(name)[1]) for name, key in fields}
        self._differences = {
            field: [(key[: sign.start()], key[sign.end() :]) for sign in re.finditer(r"\s*-\s*", key)]
            for field, (key, _) in self.mapped.items()
            if field in DURATIONS
        }
        keys = [*(key for key, _ in self.mapped.values()), *where]
        self.chosen = bool(keys)
        """Whether the source names any key itself."""
        keys += [key for pairs in self._differences.values() for pair in pairs for key in pair]
        self._keys = set(map(_fold, keys))
        self._parents = {_fold(key[: dot.start()]) for key in keys for dot in re.finditer(r"\.", key)}
        self._replaced = {*self.mapped, *(["ts"] if "start_ts" in self.mapped else [])}
        self._taken = {_fold(key) for field, (key, _) in self.mapped.items() if field not in LABELS}

    def wants(self, key: str) -> bool:
        """Say whether this key, a dotted path if it is nested, may hold a field."""
        return len(key) <= _LONGEST_KEY and (_alias(key) is not None or _fold(key) in self._keys)

    def is_chosen(self, key: str) -> bool:
        return len(key) <= _LONGEST_KEY and _fold(key) in self._keys

    def needs(self, key: str) -> bool:
        return self.wants(key) or self.enters(key)

    def enters(self, key: str) -> bool:
        """Say whether an object under this key may hold a field."""
        return len(key) <= _LONGEST_KEY and (_is_parent(key) or _fold(key) in self._parents)

    def resolve(self, keys: Collection[str]) -> dict[str, list[Origin]]:
        """Return each field's origins among these keys, best first, in an order that no other key affects."""
        origins: dict[str, list[Origin]] = {}
        usual = [(alias, key) for key in keys if len(key) <= _LONGEST_KEY and (alias := _alias(key))]
        for (_, _, field, unit), key in sorted(usual, key=lambda found: (found[0][:2], found[1])):
            if field not in self._replaced and field not in MARKER_NAMES and _fold(key) not in self._taken:
                implied = _fold(key.rpartition(".")[2]) == "request"
                origins.setdefault(field, []).append(Origin(key, unit, implied=implied))
        ends = [origin.key for origin in origins.get("ts", ()) if not _ENDS.isdisjoint(_tails(origin.key))]
        if ends and "start_ts" in origins and "latency" not in self._replaced:
            origins.setdefault("latency", []).append(Origin(ends[0], None, origins["start_ts"][0].key, True))
        for field, (wanted, unit) in self.mapped.items():
            found = [Origin(key, unit or unit_in_name(key)) for key in keys_named(wanted, keys)]
            for end, start in self._differences.get(field, ()):
                found += [Origin(a, unit, b) for a in keys_named(end, keys) for b in keys_named(start, keys)]
            if found:
                origins[field] = found
        return origins

    def markers(self, keys: Iterable[str]) -> Markers:
        free = tuple(key for key in keys if len(key) <= _LONGEST_KEY and _fold(key) not in self._taken)
        return _markers(free)


@lru_cache(maxsize=64)
def names_for(fields: tuple[tuple[str, str], ...], where: tuple[str, ...] = ()) -> Names:
    return Names(fields, where)


@lru_cache(maxsize=64)
def _markers(keys: tuple[str, ...]) -> Markers:
    found = sorted((alias[:3], key) for key in keys if (alias := _alias(key)))
    named = {name: [key for (_, _, field), key in found if field == name] for name in MARKER_NAMES}
    kinds = sorted((_KINDS.index(_fold(key)), key) for key in keys if _fold(key) in _KINDS)
    return Markers(
        messages=[*named["message"], *named["text"]],
        texts=named["text"],
        levels=named["level"],
        kinds=[key for _, key in kinds],
        flags=[(key, word) for word in ("timeout", "cancelled") for key in named[word]],
    )


@lru_cache(maxsize=4096)
def _fold(key: str) -> str:
    return squash(key) or key


def keys_named(wanted: str, keys: Collection[str]) -> list[str]:
    folded = _fold(wanted)
    return sorted(
        (key for key in keys if len(key) <= _LONGEST_KEY and _fold(key) == folded),
        key=lambda key: (key != wanted, key),
    )


def unit_in_name(key: str) -> float | None:
    return PER_SECOND.get(_PUNCTUATION.sub(" ", key).strip().rpartition(" ")[2].lower())


def _tails(key: str) -> Iterator[str]:
    """Yield the path, then what remains as each leading container is taken off."""
    parts = [squash(part) for part in key.split(".")]
    for depth, part in enumerate(parts if len(parts) <= _DEEPEST else ()):
        yield "".join(parts[depth:])
        if part not in _CONTAINERS:
            return


@lru_cache(maxsize=4096)
def _alias(key: str) -> tuple[int, int, str, float | None] | None:
    """Return how deep the key is nested, its rank, its field and its unit."""
    for depth, tail in enumerate(_tails(key)):
        if tail in _ALIASES and not _PLURAL.search(key) and not key.startswith(_UPTIME):
            return (depth, *_ALIASES[tail])
    return None


@lru_cache(maxsize=4096)
def _is_parent(key: str) -> bool:
    return any(tail in _PARENTS for tail in _tails(key))
