"""Saved nvidia-smi CSV, plain or compressed."""

import gzip
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import zstandard

from fuzz.promises import check_samples
from inferslo.collector.telemetry.smi_csv import SmiFiles
from inferslo.errors import UsageError
from inferslo.units import rfc3339

_CAPTURE = Path(__file__).parents[1] / "tests/cli/gpu/h100.csv"


def check(data):
    with NamedTemporaryFile(buffering=0) as file, suppress(UsageError):
        file.write(data)
        files = SmiFiles(None)
        files.add(Path(file.name), "gpu.csv")
        assert all(notice.startswith(("gpu.csv", "nvidia-smi")) for notice in files.notices())
        for at, samples in files.readings():
            assert rfc3339(at or 0)
            check_samples(samples)


def seeds():
    saved = b"".join(_CAPTURE.read_bytes().splitlines(keepends=True)[:3])
    yield from (saved, saved.replace(b", ", b";"), saved.decode().encode("utf-16"))
    yield from (gzip.compress(saved, mtime=0), zstandard.compress(saved))
    yield b"index, memory.used [MiB], memory.total [MiB], clocks_throttle_reasons.active\n0, 10, 80, 0x04\n"
