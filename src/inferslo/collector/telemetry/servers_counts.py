"""How many calls a model server says that it has answered."""

import re
from collections import Counter
from collections.abc import Sequence

from inferslo.catalogue.servers import COMPLETED
from inferslo.collector.telemetry.endpoint import Scraped
from inferslo.collector.telemetry.servers_names import DIALECTS, Dialect
from inferslo.config.servers import ServerKind
from inferslo.slo.uncounted import Answered

_INFERENCE = re.compile(
    r"/(?:completions|responses|messages|generate|embeddings|encode|rerank|score|invocations)$"
)


def answered(series: Sequence[Scraped], kind: ServerKind) -> Answered | None:
    """Return None for a server that counts no requests."""
    dialect = DIALECTS[kind]
    by_model = _finished(series, dialect)
    # An ensemble's request counts again for each model in it.
    finished = max(by_model.values(), default=0) if kind == "triton" else by_model.total()
    by_class: Counter[str] = Counter()
    if replies := dialect.replies:
        for name, labels, value in series:
            if name == replies.name and _INFERENCE.search(labels.get(replies.path_label, "")):
                by_class[labels.get(replies.status_label, "")[:1]] += round(value)
    if not (by_model or by_class):
        return None
    return Answered(
        finished if by_model else None,
        by_class["2"] if by_class else None,
        by_class["5"],
        inflated=kind != "vllm" and not by_class,
    )


def _finished(series: Sequence[Scraped], dialect: Dialect) -> Counter[str]:
    on_page = {one.name for one in series}
    wanted = next(filter(on_page.__contains__, (*dialect.finished, *dialect.names.get(COMPLETED, ()))), None)
    by_model: Counter[str] = Counter()
    for name, labels, value in series:
        if name == wanted and not dialect.skips(labels):
            by_model[labels.get(dialect.model_label, "")] += round(value)
    return by_model
