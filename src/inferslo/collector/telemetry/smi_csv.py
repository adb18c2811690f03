"""GPUs from saved `nvidia-smi --query-gpu=… --format=csv` output, with or without units."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from inferslo.collector.columns.numbers import AMBIGUOUS
from inferslo.collector.columns.times import to_instants
from inferslo.collector.compression import DamagedArchiveError, open_log
from inferslo.collector.formats.csv_grammar import DELIMITERS, split_row
from inferslo.collector.framing.encoding import Transcoder
from inferslo.collector.telemetry.gpu import Gpu
from inferslo.collector.telemetry.smi_columns import FIGURES, LOST, Header
from inferslo.config.sources import Reading
from inferslo.errors import UsageError
from inferslo.records import Sample
from inferslo.slo.gpu_faults import placeholder_uuid
from inferslo.units import format_count

QUERY = (
    "nvidia-smi --query-gpu=timestamp,uuid,name,utilization.gpu,memory.used,memory.free,memory.total "
    "--format=csv -l 10"
)

_KEPT = (*dict.fromkeys(figure for figure, _ in FIGURES.values()), "up", "lost")
_MAX_LINE_LENGTH = 2**16
_TIMES_AT_ONCE = 4_096


def _text(line: bytes) -> str:
    return line.decode(errors="replace").strip("\r\n\ufeff\x1a\0")


class SmiFiles:
    """Holds the rows, packed, since files and rows may come in any order."""

    def __init__(self, timezone: str | None) -> None:
        self._reading = Reading(timezone=timezone)
        self._gpus: dict[tuple[str, ...], int] = {}
        self._rows = array("d")
        self._times = array("d")
        self._unparsed: list[tuple[str, str]] = []
        self._flaws: Counter[str] = Counter()
        self._first_at: dict[str, str] = {}
        self._notices: dict[str, None] = {}

    def add(self, path: Path, name: str) -> None:
        header: Header | None = None
        before = len(self._rows)
        for number, line in enumerate(self._lines(path, name), 1):
            place = f"{name}:{number}"
            if found := Header.of(line, place):  # Appended runs repeat it, perhaps with other columns.
                header = found
            elif header and line.strip(f'{DELIMITERS}" '):
                self._add_row(header, line, place)
        self._parse_times()
        if len(self._rows) == before:
            why = "no row under its header holds a GPU's figures" if header else "it has no nvidia-smi header"
            raise UsageError("\n".join([*self.notices(), f"{name}: {why}; save the output of: {QUERY}"]))

    def notices(self) -> Iterator[str]:
        yield from self._notices
        for flaw, count in self._flaws.items():
            more = f" (and {format_count(count - 1, 'more line')} like it)" if count > 1 else ""
            yield f"{self._first_at[flaw]}: {flaw}{more}"

    def readings(self) -> Iterator[tuple[float | None, list[Sample]]]:
        """Yield each row's time and samples, oldest first. Rows without a time come before the others."""
        gpus, times = list(self._gpus), np.frombuffer(self._times)
        rows = np.frombuffer(self._rows).reshape(len(times), -1)
        previous = None
        for row in np.lexsort((rows[:, 0], times)):
            at, (gpu, *figures) = float(times[row]), rows[row].tolist()
            whole = at, rows[row].tobytes()
            if not at or whole != previous:  # Files may overlap.
                uuid, index, name, driver = gpus[int(gpu)]
                known = {figure: value for figure, value in zip(_KEPT, figures, strict=True) if value >= 0}
                yield at or None, Gpu(uuid, index, name, driver, known).samples(at)
            previous = whole

    def _lines(self, path: Path, name: str) -> Iterator[str]:
        transcoder, rest = Transcoder(), b""
        try:
            with open_log(path) as content:
                while data := content.read1(_MAX_LINE_LENGTH):  # type: ignore[attr-defined]
                    lines = (rest + transcoder.convert(data, final=False)).splitlines(keepends=True)
                    rest = lines.pop()[-_MAX_LINE_LENGTH:] if lines else b""
                    yield from map(_text, lines)
        except DamagedArchiveError as error:
            self._notices[f"{name}: {error}, so only what comes before is read"] = None
        except OSError as error:
            raise UsageError(f"{name}: {error.strerror}; check the path and its permissions") from None
        yield from map(_text, (rest + transcoder.convert(b"", final=True)).splitlines())

    def _add_row(self, header: Header, line: str, place: str) -> None:
        cells = split_row(line, header.delimiter)
        if len(cells) < header.width or any(map(str.strip, cells[header.width :])):
            self._warn("line skipped: its values do not match the header's columns", place)
            return
        texts = {field: " ".join(cells[at].split()) for field, at in header.texts.items()}
        if not any(map(str.isdigit, texts.get("time", "0"))):  # Such as a spreadsheet's row of totals.
            self._warn("line skipped: it has no timestamp", place)
            return
        figures, bad = header.figures(cells)
        for column in bad:
            self._warn(f"{column} is not a number in nvidia-smi's unit, and was left out", place)
        lost = LOST.search(line) is not None
        if not (figures or lost):
            self._warn("line skipped: it holds no figure", place)
            return
        figures |= {"up": bool(figures), "lost": lost}
        gpu = self._identify({field: text for field, text in texts.items() if text[:1] != "["}, place)
        self._rows.extend([gpu, *(figures.get(figure, math.nan) for figure in _KEPT)])
        self._unparsed.append((texts.get("time", ""), place))
        if len(self._unparsed) >= _TIMES_AT_ONCE:
            self._parse_times()

    def _identify(self, texts: dict[str, str], place: str) -> int:
        uuid, index = texts.get("uuid", ""), texts.get("index", "").removesuffix(".0")
        if not uuid:  # A lost GPU's row keeps its index, but may lack the rest.
            for known, number in self._gpus.items():
                if index and known[1] == index:
                    return number
            uuid = placeholder_uuid(index) if index else texts.get("bus", "")
        if not uuid:
            uuid, name = placeholder_uuid("0"), place.rpartition(":")[0]
            self._notices[f"{name}: rows without a uuid or an index are read as those of one GPU"] = None
        key = (uuid, index, texts.get("name", ""), texts.get("driver", ""))
        return self._gpus.setdefault(key, len(self._gpus))

    def _parse_times(self) -> None:
        if not self._unparsed:
            return
        texts = [text.replace("/", "-") if text[4:5] == "/" else text for text, _ in self._unparsed]
        seconds, zoneless = to_instants(texts, self._reading)
        for at, (text, place) in zip(seconds.tolist(), self._unparsed, strict=True):
            if at == AMBIGUOUS:
                raise UsageError(
                    f"{place}: in {text} either number could be the month; write the year first, "
                    "as nvidia-smi does"
                )
            if text and not at > 0:
                self._warn("the timestamp is not a time, so the row raises no alert", place)
            self._times.append(at if at > 0 else 0)
        if zoneless.any():
            advice = "if that machine was in another zone, name it with --timezone or `timezone:`"
            self._notices[f"nvidia-smi's times carry no zone and are read as this machine's; {advice}"] = None
        self._unparsed = []

    def _warn(self, flaw: str, place: str) -> None:
        self._flaws[flaw] += 1
        self._first_at.setdefault(flaw, place)
