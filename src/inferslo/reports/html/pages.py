"""Fills the templates."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inferslo import __version__
from inferslo.reports.content import outline
from inferslo.reports.content.blocks import Block, Section
from inferslo.reports.content.live import Live, freshness, present, state
from inferslo.reports.content.times import Times
from inferslo.reports.html import plot
from inferslo.reports.model import Report
from inferslo.units import printable, rfc3339

_REFRESH_SECONDS = 15
_PERIODS = {
    "": "Current",
    "1h": "1 h",
    "24h": "24 h",
    "last-week": "Last week",
    "last-month": "Last month",
}


def render_html(report: Report, live: Live | None = None) -> str:
    """Return the report as a page. With `live`, it leads with the present and refreshes itself."""
    subtitle, sections = outline.subtitle(report), outline.sections(report)
    if live is None:
        return render_page(report.service, subtitle, sections, kind="SLO report")
    times = Times(report)
    return _render(
        "live.html",
        script=_asset("refresh.js"),
        title=report.service,
        subtitle=subtitle,
        now=present(live, times),
        sections=sections,
        state=state(live, report),
        freshness=freshness(live, times),
        this_month=rfc3339(live.now)[:7],
        refresh_seconds=_REFRESH_SECONDS,
        periods=_PERIODS,
        live=live,
    )


def render_page(title: str, subtitle: str, sections: Sequence[Section], *, kind: str) -> str:
    return _render("report.html", title=title, subtitle=subtitle, sections=sections, kind=kind)


def render_article(text: str, *, kind: str, home: str) -> str:
    """Return a page for one of our own Markdown texts, with a link to the status page at `home`."""
    from markdown_it import MarkdownIt

    body = Markup(MarkdownIt("commonmark", {"html": False}).enable("table").render(text))
    title = text.partition("\n")[0].lstrip("# ")
    return _render("article.html", title=title, body=body, kind=kind, home=home)


def _render(template: str, script: Markup | None = None, **values: object) -> str:
    style = _asset("page.css")
    policy = f"default-src 'none'; style-src {_digest(style)}; img-src data:; base-uri 'none'; "
    if script:
        policy += f"script-src {_digest(script)}; connect-src 'self'; form-action 'self'"
    else:
        policy += "form-action 'none'"
    page = _templates().get_template(template)
    return page.render(style=style, script=script, policy=Markup(policy), version=__version__, **values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.globals.update(plot=plot, runs=_runs)
    return templates


def _runs(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Gather neighbours of one kind, which may stand side by side."""
    return [(kind.__name__, list(run)) for kind, run in groupby(blocks, type)]


@cache
def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
