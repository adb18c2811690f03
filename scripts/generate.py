"""Rewrites the committed files that are generated from the source: all of them, or the sets named."""

import importlib
import pkgutil
import sys
from pathlib import Path

from scripts import generated

ROOT = Path(__file__).resolve().parent.parent


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(generated.__path__)]


def files(name: str) -> dict[Path, str]:
    texts = importlib.import_module(f"{generated.__name__}.{name}").files()
    return {ROOT / path: text for path, text in texts.items()}


if __name__ == "__main__":
    for name in sys.argv[1:] or names():
        for path, text in files(name).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
