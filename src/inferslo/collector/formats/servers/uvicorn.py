"""The output of uvicorn, and of vLLM which runs on it. Their own lines cannot give an SLO.

An application often writes its request lines to the same stream, so those are read.
"""

import re
from typing import Any

from inferslo.collector.columns.builder import Builder
from inferslo.collector.contract import Decoded
from inferslo.collector.formats.base import Format
from inferslo.collector.formats.colour import plain_texts, without_colour
from inferslo.collector.formats.json_lines import JsonLines, parse_object
from inferslo.collector.formats.logfmt import Logfmt
from inferslo.collector.formats.servers.common import ServerFormat
from inferslo.collector.formats.servers.litellm import LiteLlm
from inferslo.collector.framing.lines import Lines

_PROCESS = r"(?:\(\w++ pid=\d++\) )"
_UVICORN = re.compile(
    rf'{_PROCESS}?INFO: ++(?:\S++ - "[A-Z]++ \S++ HTTP/[\d.]++" \d{{3}}'
    r"|Started server process|Uvicorn running)"
)
_VLLM = re.compile(
    rf"{_PROCESS}?(?:INFO|WARNING|ERROR|DEBUG) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w/]++\.py:\d++\]"
    r'|\(APIServer pid=(?!\d++\) \{")'
)
_INNER: dict[str, type[Format]] = {kind.name: kind for kind in (LiteLlm, JsonLines, Logfmt)}
_ADVICE = (
    "{whose} access lines cannot give an SLO and are ignored: they have no duration, and are written when a "
    "response starts, so a stream that fails shows 200; send spans over OTLP ({how}), or add the "
    "inferslo.instrument middleware, which writes a line for each request"
)


class Uvicorn(ServerFormat):
    name = "uvicorn"
    advice = _ADVICE.format(whose="uvicorn's", how="with the GenAI attributes")

    def __init__(self, builder: Builder, state: Any = None) -> None:
        super().__init__(builder)
        self._told = bool(state and state[0])
        inner = state and state[1]
        self._inner = _INNER[inner](builder) if inner else None

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return _UVICORN.match(without_colour(line)) is not None

    def state(self) -> Any:
        return self._told, self._inner and self._inner.name

    def mapping(self) -> Any:
        return self._inner.mapping() if self._inner else {}

    def read(self, lines: Lines, out: Decoded) -> None:
        theirs = []
        for index, text in enumerate(plain_texts(lines)):
            if _UVICORN.match(text) or _VLLM.match(text):
                if '"POST ' in text:
                    self.flush(out)
            elif self._is_the_applications(text):
                theirs.append(index)
        out.ignored += len(lines) - len(theirs)
        if self._inner and theirs:
            self._inner.read(lines.take(theirs), out)

    def flush(self, out: Decoded) -> None:
        if not self._told and not self._inner:
            self._told = True
            self.warn(out, self.advice)

    def _is_the_applications(self, line: str) -> bool:
        is_json = '{"' in line
        is_logfmt = Logfmt.resembles(line) or (not is_json and Logfmt.detect(line, self.builder))
        if not is_json and not is_logfmt:
            return False
        if self._inner is None:
            kind = next((kind for kind in _INNER.values() if kind.detect(line, self.builder)), None)
            self._inner = kind(self.builder) if kind else None
            if kind is None and isinstance(record := parse_object(line), dict):
                self.builder.note_keys(record)
            return kind is not None
        return is_logfmt if isinstance(self._inner, Logfmt) else is_json


class Vllm(Uvicorn):
    name = "vllm"
    advice = _ADVICE.format(whose="vLLM's", how="its --otlp-traces-endpoint, and `otlp:` here")

    @classmethod
    def detect(cls, line: str, builder: Builder) -> bool:
        return _VLLM.match(without_colour(line)) is not None
