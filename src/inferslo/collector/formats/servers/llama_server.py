"""llama.cpp's server, which tells of each request over several lines and never says what time it is."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import PREFIX
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.llama_slots import Servers, Slots, Task
from inferslo.collector.framing.lines import Lines
from inferslo.instrument.outcomes import classify
from inferslo.records import BlindSpot, Mask

_UPTIME = r"\d++\.\d\d\.\d{3}\.\d{3}"
# In router mode, each model's process has its port before its lines.
_HEAD = rf"{PREFIX}(?:\[ *+(?P<port>\d{{1,5}})\] )?(?:(?P<uptime>{_UPTIME}) )?(?P<level>[IWED] )?"
_SPEAKER = r"slot ++\S++ id ++\d++ \| task -?\d++ \||srv  [ \w()]{12}: "
# Some builds put the timings on the slot's own lines, and some on bare lines after it.
_LINE = re.compile(
    rf"(?>{_HEAD}(?={_SPEAKER}|(?:prompt| {{6}}) eval time = ))"
    r"(?P<event>slot ++(?P<step>launch_slot_|print_timing|release|load_model|init|get_availabl): "
    r"id ++(?P<slot>\d{1,4}) \| task (?P<task>-?\d{1,12}) \| ?"
    r"|srv ++\S++ (?:(?P<idle>all slots are idle)|cancel task, id_task = (?P<cancelled>\d{1,12})"
    r'|task id = (?P<failed>\d{1,12}), error: |got exception: \{"error":\{"code":(?P<code>\d{3})'
    r"|initializing(?: slots)?, n_slots = (?P<slots>\d{1,4})"
    r"|proxying request to model (?P<model>\S{1,200}) on port (?P<child>\d{1,5}))"
    r"|(?=[p ]))?"
)
_TIMED = re.compile(
    r" *+(?P<phase>prompt )?eval time = ++(?P<ms>\d{1,12}\.\d++) ms / ++(?P<tokens>\d{1,9}) t"
)
_RELEASED = re.compile(r"stop processing: n_(?:tokens|past) = (\d{1,9}), truncated = 0")
_TOO_LONG = re.compile(r"exceeds the available context|larger than the max context|too large to process")
_OF_2024 = r"(?:INFO|WARN| ERR) \[[ \w]{24}\] .*\| tid="
_OWN = re.compile(rf"{PREFIX}(?:{_SPEAKER}|{_OF_2024})")
_BANNER = re.compile(
    rf"{PREFIX}(?:{_UPTIME} [IWED] |\b(?:(?:ggml|llama)_\w++: |load_backend: |build: \d++ \(|system[_ ]info: "
    r"|log_info: |common_\w++: ))"
)
_TOO_OLD = (
    "this llama-server is from before September 2024, and its requests are not read; upgrade it, or set "
    "`format: logfmt` on the source for availability alone"
)
_WAITS = BlindSpot("queue_wait", "llama-server does not log how long a request waited", FROM_THE_CLIENT)
_BUSY = BlindSpot(
    "slow_requests",
    "llama-server's log gives latency only for completions that found a free slot, and TTFT only for those "
    "that found it idle",
    FROM_THE_CLIENT,
)


class LlamaServer(ServerFormat):
    name = "llama-server"
    markers = (b"slot ", b"srv  ", b"eval time = ", b"| tid=")
    text_only = yields = True
    blind_spots = (_WAITS, _BUSY)
    notes = (
        "The log has no times of day. `run` dates each request when it is read, and `report` gives totals "
        "without windows, unless the lines come through a container runtime or `journalctl -o short-iso`.",
        "It has no route, and a model only in router mode. Name one under `labels:` on the source.",
    )
    columns = (
        *("model", "ts", "status", "latency_ms", "ttft_ms"),
        *("input_tokens", "cached_input_tokens", "output_tokens"),
    )
    origins = {
        "model": "proxying request to model",
        "ts": "the wrapper's time",
        "status": "release, cancel task, send_error, got exception",
        "latency": "prompt eval time + eval time",
        "ttft": "prompt eval time",
        "input_tokens": "n_tokens at release, less the output",
        "cached_input_tokens": "the input that prompt eval skipped",
        "output_tokens": "eval time's tokens",
    }

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._servers = msgspec.convert(state or {}, Servers, str_keys=True)
        self._matched: tuple[Lines | None, list[re.Match[str] | None]] = None, []

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return _OWN.match(without_colour(line)) is not None

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(without_colour(line)) is not None

    def claim(self, lines: Lines) -> Mask:
        claimed = np.array([found is not None for found in self._match(lines)], dtype=np.bool_)
        if (of_2024 := lines.holding([b"| tid="])).any():
            claimed |= of_2024 & lines.holding([b"INFO [", b"WARN [", b" ERR ["])
        return claimed

    def _match(self, lines: Lines) -> list[re.Match[str] | None]:
        if self._matched[0] is not lines:
            marked = zip(plain_texts(lines), lines.holding(self.markers).tolist(), strict=True)
            self._matched = lines, [_LINE.match(text) if wanted else None for text, wanted in marked]
        return self._matched[1]

    @property
    def may_be_embedded(self) -> bool:
        """Ollama runs it without times and levels."""
        return not (self._servers.standalone or self.builder.reading.format)

    def state(self) -> Any:
        return msgspec.to_builtins(self._servers)

    def read(self, lines: Lines, out: Decoded) -> None:
        rows: list[Row] = []
        self._servers.waiting_since = None
        found, self._matched = self._match(lines), (None, [])
        for index, event in enumerate(found):
            if event and event["event"] is not None:
                slots = self._servers.on(event["port"])
                time = lines.times[index] if lines.times else None
                rows += [(index, *self._row(slots, ended)) for ended in self._follow(slots, event, time)]
        self.warn(out, _TOO_OLD, lines.data.count(b" log_server_request] "))
        self.deliver(rows, lines, out)

    @property
    def pending(self) -> bool:
        return any(slots.released for slots in self._servers.all())

    def flush(self, out: Decoded) -> None:
        rows = [self._row(slots, _ended(task)) for slots in self._servers.all() for task in slots.close()]
        self.deliver_late(rows, out)

    def tick(self, now: float, out: Decoded) -> None:
        if self.pending and self._servers.has_waited(now):
            self.flush(out)

    def _row(self, slots: Slots, values: Row) -> Row:
        return (slots.model, *values, *[None] * (len(self.columns) - len(values) - 1))

    def _follow(self, slots: Slots, event: re.Match[str], time: Any) -> Iterator[Row]:
        """Yield the time, the status and the first values of each request that this line ends."""
        rest, step = event.string[event.end() :], event["step"]
        port, uptime, level, _, _, slot, task, idle, cancelled, failed, code, count, model, child = (
            event.groups()
        )
        self._servers.standalone |= bool(port or uptime or level)
        starts = count or (step and rest.startswith("new slot"))
        if slots.released and (idle or starts or step in ("launch_slot_", "release", "get_availabl")):
            yield from map(_ended, slots.close())
        if slots.emptied_at and step in ("get_availabl", "launch_slot_"):
            slots.arrive(_seconds(uptime))
        if step == "launch_slot_" and rest.startswith("processing task"):
            slots.launch(int(slot), int(task), child="is_child = 1" in rest)
        elif step == "release" and rest.startswith("stop processing"):
            held = _RELEASED.match(rest)
            if done := slots.release(int(slot), int(task), _seconds(uptime), held and int(held[1]), time):
                yield _ended(done)
        elif starts:
            # The server has started again, so whatever it was working on died with it.
            yield from [(None, "error")] * slots.restart(int(count) if count else int(slot) + 1)
        elif idle:
            slots.rest()
        elif cancelled:
            if slots.cancel(int(cancelled)):
                yield None, "cancelled"
        elif failed:
            if slots.settle(int(failed)):
                yield None, "invalid" if _TOO_LONG.search(rest) else _failure(rest, "error")
        elif code:
            yield None, _failure(rest, code) if code >= "500" else code
        elif model:
            self._servers.on(child).model = model
        else:
            if step == "print_timing":
                slots.printing = int(task)
            if timing := _TIMED.match(rest):
                slots.time(bool(timing["phase"]), float(timing["ms"]), int(timing["tokens"]))
                if slots.released and not timing["phase"]:
                    yield from map(_ended, slots.close(only=slots.printing))


def _seconds(uptime: str | None) -> float | None:
    if uptime is None or len(uptime) > 24:
        return None
    minutes, seconds, milliseconds, _ = map(int, uptime.split("."))
    return 60 * minutes + seconds + milliseconds / 1000


def _failure(message: str, otherwise: str) -> str:
    return "oom" if classify("error", message).outcome == "oom" else otherwise


def _ended(task: Task) -> Row:
    if task.prompt is None or task.reply is None:
        # An embedding prints no timings.
        return task.ended_at, "cancelled" if task.cancelled else "ok"
    (prompt_ms, evaluated), (reply_ms, output) = task.prompt, task.reply
    # The slot ends up holding the whole prompt, and every token of the reply but the last.
    prompt = -1 if task.held is None else task.held - output + 1
    return (
        task.ended_at,
        "ok",
        round(prompt_ms + reply_ms, 3) if task.found_slot else None,
        prompt_ms if task.found_idle else None,
        *((prompt, prompt - evaluated) if prompt >= evaluated else (None, None)),
        output,
    )
