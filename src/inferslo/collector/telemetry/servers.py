"""Reads a model server's metrics page, and gives its figures one set of names."""

from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from inferslo.catalogue import servers as ours
from inferslo.collector.telemetry.endpoint import Endpoint, Scraped
from inferslo.collector.telemetry.servers_counts import answered
from inferslo.collector.telemetry.servers_names import DIALECTS, ON_ARRIVAL, Dialect
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.servers import Server, ServerKind
from inferslo.records import Sample
from inferslo.slo.hung.servers import Activity
from inferslo.slo.uncounted import Answered

MAX_MODELS = 200

_MAX_LABEL_LENGTH = 200
_HEALTH_SECONDS = 2

# Some releases, and Ray, write `vllm_` for `vllm:`.
_SPELLINGS = {
    spelling: name
    for dialect in DIALECTS.values()
    for name in (
        *dialect.all_names(),
        *dialect.finished,
        *([dialect.replies.name] if dialect.replies else []),
    )
    for spelling in (name, name.replace(":", "_"))
}

Figures = dict[str, float]
"""One engine's values, by the server's own names."""


class SilenceError(TelemetryError):
    """The metrics page timed out, which is how a frozen process looks."""


class BusyError(SilenceError):
    """The metrics page timed out, but the process answers its health check."""


class ServerGauges:
    def __init__(self, server: Server) -> None:
        self.name = f"server {server.label}"
        self.interval_seconds = server.interval
        self.activities: Sequence[Activity] = ()
        """From the last read that succeeded, as is the next."""
        self.answered: Answered | None = None
        self._server = server
        self._kind = server.kind
        url = urlsplit(server.url)
        root = url.path.rstrip("/").removesuffix("/v1")
        # The URL that clients use, which ends in /v1, is the one that people have at hand.
        page = url._replace(path=f"{root}/metrics") if root != url.path.rstrip("/") else url
        self._health_url = url._replace(path=root.removesuffix("/metrics") + "/health").geturl()
        self._page = Endpoint(page.geturl(), _SPELLINGS, timeout_seconds=server.timeout, token=server.token)

    def read(self, now: float) -> Sequence[Sample]:
        page = self._fetch()
        series = [one._replace(name=_SPELLINGS[one.name]) for one in self._page.parse(page)]
        if not page.strip():  # As TGI's is until its first request.
            self.activities, self.answered = (), None
            return ()
        self._kind = kind = self._kind_of({one.name for one in series})
        dialect = DIALECTS[kind]
        models = _by_engine(series, dialect)
        if len(models) > MAX_MODELS:
            raise TelemetryError(f"it lists over {MAX_MODELS} models", "read a page that lists fewer")
        self.activities = list(_activities(models, dialect))
        self.answered = answered(series, kind)
        server = ("server", self._server.label)
        samples = [Sample(now, ours.INFO.name, (server, ("kind", kind)), 1)]
        for model, engines in models.items():
            for spec, names in dialect.names.items():
                if values := [
                    value for each in engines.values() if (value := _first(each, names)) is not None
                ]:
                    total = max(values) if spec is ours.KV_CACHE else sum(values)
                    samples.append(Sample(now, spec.name, (server, ("model", model)), total))
        return samples

    def close(self) -> None:
        pass

    def _fetch(self) -> bytes:
        try:
            return self._page.fetch()
        except TelemetryError as error:
            if not isinstance(error.__context__, TimeoutError):
                raise
            # llama-server makes the page between two steps, and on a CPU a long prompt is one long step.
            if self._kind in ("llama-server", None) and self._is_healthy():
                fix = "if long prompts keep it this busy, raise `timeout`"
                raise BusyError(f"{error.cause}, though /health answers", fix) from None
            raise SilenceError(error.cause, error.fix) from None

    def _is_healthy(self) -> bool:
        seconds = min(self._server.timeout, _HEALTH_SECONDS)
        try:
            Endpoint(self._health_url, (), timeout_seconds=seconds, token=self._server.token).fetch()
        except TelemetryError:
            return False
        return True

    def _kind_of(self, names: set[str]) -> ServerKind:
        given = self._server.kind
        for kind in [given] if given else DIALECTS:
            own = (name for name in DIALECTS[kind].all_names() if kind == "vllm" or "vllm:" not in name)
            if names.intersection(own):
                return kind
        whose = given or "vLLM, SGLang, TGI, llama-server or Triton"
        fix = "check `kind` and the URL" if given else "check the URL, and that the server's metrics are on"
        raise TelemetryError(f"the page has none of the metrics of {whose}", fix)


def _by_engine(series: Iterable[Scraped], dialect: Dialect) -> dict[str, dict[str, Figures]]:
    known, series = set(dialect.all_names()), _one_rank_each(list(series))
    # SGLang shows its queue by priority beside the whole, whose priority is empty.
    wholes = {one.name for one in series if one.labels.get("priority") == ""}
    models: dict[str, dict[str, Figures]] = {}
    for name, labels, value in series:
        if (
            dialect.skips(labels)
            or name not in known
            or value < 0
            or (name in wholes and labels.get("priority"))
        ):
            continue
        engines = models.setdefault(labels.get(dialect.model_label, "")[:_MAX_LABEL_LENGTH], {})
        figures = engines.setdefault(labels.get(dialect.engine_label, "")[:_MAX_LABEL_LENGTH], {})
        before = figures.get(name, 0)
        figures[name] = max(before, value) if name in dialect.names.get(ours.KV_CACHE, ()) else before + value
    return models


def _one_rank_each(series: list[Scraped]) -> list[Scraped]:
    """The ranks of one data-parallel group repeat its figures, and its first need not be rank 0."""

    def group(one: Scraped) -> tuple[str, str | None]:
        return one.name, one.labels.get("dp_rank")

    def rank(one: Scraped) -> tuple[str, ...]:
        return tuple(one.labels.get(label, "").zfill(6) for label in ("pp_rank", "tp_rank"))

    first = {group(one): rank(one) for one in sorted(series, key=rank, reverse=True)}
    return [one for one in series if rank(one) == first[group(one)]]


def _first(figures: Figures, names: Iterable[str]) -> float | None:
    return next((figures[name] for name in names if name in figures), None)


def _activities(models: dict[str, dict[str, Figures]], dialect: Dialect) -> Iterable[Activity]:
    """Return the activity of each engine, since a sum would hide one that is stuck."""
    queue, running = dialect.names[ours.QUEUE_DEPTH], dialect.names.get(ours.RUNNING, ())
    # The KV cache is among the signs, being all that moves while a long prompt is read in chunks.
    signs = [name for name in dialect.all_names() if name not in (*queue, *running, *ON_ARRIVAL)]
    for model, engines in models.items():
        for engine, figures in engines.items():
            yield Activity(
                engine=f"{model} engine {engine}".strip() if len(engines) > 1 else model,
                waiting=_first(figures, queue) or 0,
                running=_first(figures, running) or 0,
                signs=tuple(figures.get(name, 0) for name in signs),
                live=_first(figures, dialect.moving) is not None,
            )
