"""One Markdown page for each kind of alert. They ship with the package, so the agent can serve them."""

from html import escape
from importlib.resources import files

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.55 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem }}
pre {{ overflow-x: auto; padding: .75rem; background: #8882 }}
table {{ border-collapse: collapse }}
td, th {{ border-bottom: 1px solid #8886; padding: .3rem .6rem; text-align: left; vertical-align: top }}
</style>
{body}</html>
"""


def kinds() -> list[str]:
    return sorted(
        page.name.removesuffix(".md") for page in files(__name__).iterdir() if page.name.endswith(".md")
    )


def as_markdown(kind: str) -> str:
    return (files(__name__) / f"{kind}.md").read_text(encoding="utf-8")


def first_action(kind: str) -> str:
    """Return what to do first, as one line of Markdown."""
    words = " ".join(as_markdown(kind).split("**First action:**")[1].partition("\n\n")[0].split())
    return words[0].upper() + words[1:]


def as_html(kind: str) -> str:
    from markdown_it import MarkdownIt

    text = as_markdown(kind)
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    return _PAGE.format(title=escape(text.splitlines()[0].lstrip("# ")), body=body)
