"""Builds the configuration from its file and the command line, which wins."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from inferslo.config.alerting import Alerting
from inferslo.config.document import Document
from inferslo.config.messages import explain, is_other_branch, location_of
from inferslo.config.schema import Config
from inferslo.config.sources import NOT, Reading, Source
from inferslo.errors import UsageError

Model = TypeVar("Model", bound=BaseModel)
AnyReading = TypeVar("AnyReading", bound=Reading)

_MAX_ERRORS = 10


def load(path: Path | None, content: bytes | None = None) -> Config:
    """Read a configuration file or its `content`, or return the defaults. Each fault names its line."""
    if path is None:
        return Config()
    document = Document.read(path, content)
    if not document.data:
        raise UsageError(
            f"{path}:1: the file is empty; write its settings, or for the defaults leave out --config"
        )
    try:
        return Config.model_validate(document.data, context={"file": path})
    except ValidationError as failure:
        errors = failure.errors()
    faults = {
        document.fault(location_of(e), explain(e, Config)) for e in errors if not is_other_branch(e, errors)
    }
    raise UsageError("\n".join(fault for _, fault in sorted(faults)[:_MAX_ERRORS]))


def with_flags(
    config: Config,
    *,
    logs: Sequence[str] = (),
    fields: Sequence[str] = (),
    where: Sequence[str] = (),
    timezone: str | None = None,
    listen: str | None = None,
    state: Path | None = None,
    alertmanager: Sequence[str] = (),
) -> Config:
    """Apply command-line arguments. Logs replace the file's sources and inherit how those are read."""
    mapped = _flag("--field", Reading, fields=dict(map(_field, fields))).fields
    conditions = _flag("--where", Reading, where=_conditions(where)).where
    zone = _flag("--timezone", Reading, timezone=timezone).timezone

    def complete(reading: AnyReading) -> AnyReading:
        read_in = zone or reading.timezone or config.timezone
        more = {"fields": {**reading.fields, **mapped}, "where": {**reading.where, **conditions}}
        return reading.model_copy(update={**more, "timezone": read_in})

    sources = [_source(log, config.sources) for log in logs] or config.sources
    changes: dict[str, Any] = {"sources": tuple(map(complete, sources)), "push": complete(config.push)}
    if zone is not None:
        changes["timezone"] = zone
    if listen is not None:
        changes["listen"] = _flag("--listen", Config, listen=listen).listen
    if state is not None:
        changes["state"] = str(state.expanduser())
    if alertmanager:
        urls = _flag("--alertmanager", Alerting, alertmanager=list(alertmanager)).alertmanager
        changes["alerting"] = config.alerting.model_copy(update={"alertmanager": urls})
    return config.model_copy(update=changes)


def _field(argument: str) -> tuple[str, str]:
    ours, equals, theirs = argument.partition("=")
    if not (ours and equals and theirs):
        raise UsageError(f"--field {argument}: write OURS=THEIRS, such as latency_s=end_to_end_latency_s")
    return ours, theirs


def _conditions(arguments: Sequence[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not (key.removesuffix(NOT) and equals):
            raise UsageError(f"--where {argument}: write KEY=VALUE or KEY!=VALUE, such as msg=request")
        where.setdefault(key.removesuffix(NOT), []).append(NOT + value if key.endswith(NOT) else value)
    return where


def _source(log: str, configured: Sequence[Source]) -> Source:
    """Read a log as the configured source that covers it, or as the only one, is read."""
    plain = _flag("LOG", Source, path=log)
    covering = [source for source in configured if Path(plain.path).match(source.path)]
    like = covering or (configured if len(configured) == 1 else [])
    return like[0].model_copy(update={"path": plain.path}) if like else plain


def _flag(name: str, section: type[Model], **values: object) -> Model:
    try:
        return section.model_validate(values)
    except ValidationError as failure:
        raise UsageError(f"{name}: {explain(failure.errors()[0], section)}") from None
