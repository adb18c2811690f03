"""Reads the command's arguments, and refuses what could not give a result before any request is sent."""

import math
import resource
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from pydantic import ValidationError

from inferslo.collector.probes.calls import build_call
from inferslo.config.messages import explain, location_of
from inferslo.config.probes import Target
from inferslo.errors import UsageError
from inferslo.instrument.routes import to_route
from inferslo.records import LABELS, Batch, Request
from inferslo.slo.judge import judge
from inferslo.slo.objective import Objective
from inferslo.units import parse_duration

_OTHER_FILES = 64
_CREDENTIALS_ADVICE = "keys stay out of the command line; use --key-env or --key-file, with --key-header"


def target_of(key_env: str | None, key_file: Path | None, headers: Sequence[str], **given: object) -> Target:
    if key_env and key_file:
        raise UsageError("--key-env and --key-file both give the key; keep one")
    if not all(":" in header for header in headers):
        raise UsageError("--header: write 'NAME: VALUE'")
    given["headers"] = dict(header.split(":", 1) for header in headers)
    given["key"] = {"env": key_env} if key_env else key_file and {"file": str(key_file)}
    try:
        return Target.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
    name = str(next(iter(location_of(error)), "model"))
    flag = {"url": "URL", "headers": "--header"}.get(name, f"--{name.replace('_', '-')}")
    if name == "headers" and not error["loc"]:
        raise UsageError(f"{flag}: {_CREDENTIALS_ADVICE}")
    why = explain(error, Target) if error["loc"] or name != "model" else "an Anthropic API needs one; add it"
    raise UsageError(f"{flag}: {why}")


def levels(flag: str, text: str, kind: Callable[[str], Any]) -> list[Any]:
    """Return the numbers of a list such as `1,2,4`, rising."""
    try:
        numbers = sorted({kind(part) for part in text.split(",")})
    except ValueError:
        numbers = []
    if not numbers or not all(0 < number < math.inf for number in numbers):
        raise UsageError(f"{flag} {text}: write {'whole ' * (kind is int)}numbers above 0, such as 1,2,4")
    return numbers


def seconds_of(duration: str) -> float:
    try:
        if seconds := parse_duration(duration):
            return seconds
    except ValueError as error:
        raise UsageError(f"--duration {duration}: {error}") from None
    raise UsageError(f"--duration {duration}: write a time above 0, such as 30s")


def labels_of(target: Target, pairs: Sequence[str]) -> dict[str, Any]:
    """Building a call also shows that the key can be read."""
    labels = {"route": urlsplit(build_call(target, "", 1).url).path or "/", "model": target.model}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if name not in LABELS or not value:
            raise UsageError(f"--label {pair}: write NAME=VALUE, for one of {', '.join(LABELS)}")
        labels[name] = value
    return labels | {"route": to_route(labels["route"] or "")}


def judging(
    objectives: Sequence[Objective], labels: Mapping[str, Any], stream: bool, notify: Callable[[str], None]
) -> list[Objective]:
    """Return the objectives that these requests fall under."""
    times = dict.fromkeys(("latency_seconds", "ttft_seconds", "queue_wait_seconds"), 0)
    fields: dict[str, Any] = {**labels, **times, "input_tokens": 1, "output_tokens": 1}
    example = Batch.of([Request(stream=stream, cold_start=False, **fields)])
    real = [objective for objective in objectives if not objective.synthetic]
    matching = [objective for objective in real if judge(objective, example).judged.any()]
    fix = "label them as its `match` asks, as in --label route=/chat"
    if not matching:
        raise UsageError(f"no objective covers these requests; choose one, and {fix}")
    for objective in real:
        if objective not in matching:
            notify(f"{objective.name} does not cover these requests; to judge it, {fix}")
    return matching


def allow_connections(count: int) -> None:
    """Running out of descriptors would look like a server that refuses connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count + _OTHER_FILES:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count + _OTHER_FILES, hard))
        except (ValueError, OSError, OverflowError):
            raise UsageError(
                f"--max-in-flight {count} needs more open files than `ulimit -Hn`; lower it"
            ) from None


def new_log(path: Path) -> BinaryIO:
    try:
        return path.open("xb", buffering=0)
    except FileExistsError:
        raise UsageError(f"--log: {path} exists; name a new file, so that two runs are not mixed") from None
    except OSError as error:
        raise UsageError(f"cannot write {path} ({error.strerror}); name another file with --log") from None
