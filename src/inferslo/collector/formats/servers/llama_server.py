"""llama.cpp's server, which tells of each request over several lines and never says what time it is."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from inferslo.collector.columns.builder import Builder
from inferslo.collector.columns.outcomes import outcome_of_phrase
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.servers.common import FROM_THE_CLIENT, Row, ServerFormat
from inferslo.collector.formats.servers.llama_slots import Slots, Task
from inferslo.collector.framing.lines import Lines
from inferslo.records import Outcome

_PREFIX = r"(?:\d++\.\d\d\.\d{3}\.\d{3} )?(?:[IWED] )?"
# Some builds put the timings on the slot's own lines, and some on bare lines after it.
_EVENT = re.compile(
    rf"{_PREFIX}(?:slot ++(?P<step>launch_slot_|print_timing|release|load_model|init): "
    r"id ++(?P<slot>\d{1,4}) \| task (?P<task>-?\d{1,12}) \| ?"
    r"|srv ++\S++ (?:(?P<idle>all slots are idle)|cancel task, id_task = (?P<cancelled>\d{1,12})"
    r'|task id = (?P<failed>\d{1,12}), error: |got exception: \{"error":\{"code":(?P<code>\d{3})))'
    r"|(?= *+(?:prompt )?eval time)"
)
_TIMED = re.compile(
    r" *+(?P<phase>prompt )?eval time = ++(?P<ms>\d{1,12}\.\d++) ms / ++(?P<tokens>\d{1,9}) t"
)
_RELEASED = re.compile(r"stop processing: n_(?:tokens|past) = (\d{1,9}), truncated = 0")
_TOO_LONG = re.compile(r"exceeds the available context|larger than the max context|too large to process")
_OWN = re.compile(rf"{_PREFIX}(?:slot ++\S++ id ++\d++ \| task -?\d++ \||srv  [ \w()]{{12}}: )")
_BANNER = re.compile(
    rf"\d++\.\d\d\.\d{{3}}\.\d{{3}} [IWED] |{_PREFIX}"
    r"(?:(?:ggml|llama)_\w++: |load_backend: |build: \d++ \(|system[_ ]info: |log_info: )"
)
_WAITED = (
    "llama-server does not log how long a request waited, so TTFT is unknown for those that found it busy, "
    "and so is latency if every slot was taken; the slowest requests may be missing from latency "
    f"objectives, so {FROM_THE_CLIENT}"
)


class LlamaServer(ServerFormat):
    name = "llama-server"
    notes = (
        "The log has no times of day. `run` dates each request when it is read, and `report` gives totals "
        "without windows, unless the lines come through a container runtime or `journalctl -o short-iso`.",
        "It does not say how long a request waited. TTFT is known only for requests that found the server "
        f"idle, and latency for those that found a free slot. For all of them, {FROM_THE_CLIENT}.",
        "It has no route or model. Name the model under `labels:` on the source.",
    )
    columns = ("status", "latency_ms", "ttft_ms", "input_tokens", "cached_input_tokens", "output_tokens")
    origins = {  # noqa: RUF012
        "status": "release, cancel task, send_error, got exception",
        "latency": "prompt eval time + eval time",
        "ttft": "prompt eval time",
        "input_tokens": "n_tokens at release, less the output",
        "cached_input_tokens": "the input that prompt eval skipped",
        "output_tokens": "eval time's tokens",
    }

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._slots = msgspec.convert(state or {}, Slots, str_keys=True)

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return _OWN.match(without_colour(line)) is not None

    @classmethod
    def is_banner(cls, line: str) -> bool:
        return _BANNER.match(without_colour(line)) is not None

    def state(self) -> Any:
        return msgspec.to_builtins(self._slots)

    def read(self, lines: Lines, out: Decoded) -> None:
        rows = [
            (index, *values, *[None] * (len(self.columns) - len(values)))
            for index, event in enumerate(map(_EVENT.match, plain_texts(lines)))
            if event
            for values in self._follow(event)
        ]
        self.warn(out, _WAITED, sum(row[-1] is not None and row[3] is None for row in rows))
        self.deliver(rows, lines, out)

    def _follow(self, event: re.Match[str]) -> Iterator[Row]:
        """Yield the first values of each request that this line ends."""
        slots, rest = self._slots, event.string[event.end() :]
        step, slot, task, idle, cancelled, failed, code = event.groups()
        if step == "launch_slot_" and rest.startswith("processing task"):
            slots.launch(int(slot), int(task), child="is_child = 1" in rest)
        elif step == "release" and rest.startswith("stop processing"):
            if done := slots.release(int(slot), int(task)):
                yield _ended(done, rest)
        elif step and rest.startswith("new slot"):
            # The server has started again, so whatever it was working on died with it.
            yield from [("error",)] * slots.restart(int(slot))
        elif idle:
            slots.rest()
        elif cancelled:
            if slots.cancel(int(cancelled)):
                yield ("cancelled",)
        elif failed:
            if slots.settle(int(failed)):
                yield ("invalid" if _TOO_LONG.search(rest) else _failure(rest, "error"),)
        elif code:
            yield (_failure(rest, code) if code >= "500" else code,)
        else:
            if step == "print_timing":
                slots.printing = int(task)
            if timing := _TIMED.match(rest):
                slots.time(bool(timing["phase"]), float(timing["ms"]), int(timing["tokens"]))


def _failure(message: str, otherwise: str) -> str:
    return "oom" if outcome_of_phrase(message) is Outcome.OOM else otherwise


def _ended(task: Task, release: str) -> Row:
    if task.prompt is None or task.reply is None:
        # An embedding prints no timings.
        return ("cancelled" if task.cancelled else "ok",)
    (prompt_ms, evaluated), (reply_ms, output) = task.prompt, task.reply
    # The slot ends up holding the whole prompt, and every token of the reply but the last.
    held = _RELEASED.match(release)
    prompt = int(held[1]) - output + 1 if held else -1
    return (
        "ok",
        round(prompt_ms + reply_ms, 3) if task.found_slot else None,
        prompt_ms if task.found_idle else None,
        *((prompt, prompt - evaluated) if prompt >= evaluated else (None, None)),
        output,
    )
