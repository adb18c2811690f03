"""Whatever is read from a log can be recorded, priced, replayed and written in every kind of report."""

import json

from fuzz import logs
from fuzz.promises import poison_in
from inferslo.config.schema import Config
from inferslo.ledger import database
from inferslo.ledger.store import Ledger
from inferslo.offline import Offline
from inferslo.reports.html import render_html
from inferslo.reports.markdown import render_markdown
from inferslo.reports.model import to_json
from inferslo.reports.spreadsheet import render_csv
from inferslo.reports.style import as_text
from inferslo.reports.terminal import render_report
from inferslo.reports.time_arguments import TimeArguments
from tests.support.traffic import NOON

_CONFIG = Config.model_validate(
    {
        "objectives": [
            {"name": "up", "kind": "availability", "target": "99%", "group_by": ["route"]},
            {"name": "quick", "kind": "latency", "target": "95%", "limits": {"ttft": "1s", "tpot": "50ms"}},
        ],
        "cost": {"prices": [{"match": {"model": "*"}, "input_per_million": 2, "output_per_million": 8}]},
        "spend": [{"name": "dollars", "limit": "$20", "period": "month"}],
    }
)
_WRITERS = (render_html, render_markdown, render_csv, lambda report: as_text(render_report(report), width=80))


def check(data):
    read = logs.read(data[1:])
    if not read.requests:
        return
    with database.temporary() as db:
        offline = Offline(_CONFIG, Ledger(db), NOON + 86_400, TimeArguments())
        with offline.ledger.transaction():
            for decoded in read.parts:
                offline.add("log", decoded)
        report = offline.report()
        page = _WRITERS[data[0] % len(_WRITERS)](report)
        assert json.loads(to_json(report), parse_constant=_refuse)["requests"] <= len(read.requests)
    labels = " ".join(
        text
        for part in read.parts
        for one in part.batches
        for column in one.labels.values()
        for text in column.values
    )
    # A route may well be called `NaN`.
    if all(len(word) < 20 for word in labels.split()) and not any(
        word in labels.lower() for word in ("nan", "inf", "e+")
    ):
        assert not poison_in(page.partition("<script")[0])


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def seeds():
    yield from (bytes([choice]) + text.encode() for choice, text in enumerate(logs.texts()))
    yield from (bytes([choice]) + logs.JSON.encode() for choice in range(len(_WRITERS)))
