"""One Markdown page for each kind of alert. They ship with the package, so the agent can serve them."""

from importlib.resources import files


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
