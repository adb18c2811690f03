"""The configuration file: it loads and yields rules, or is refused with its name and a line."""

import re
from pathlib import Path
from tempfile import NamedTemporaryFile

from inferslo.config.load import load
from inferslo.errors import UsageError
from inferslo.ledger.profile import Profile

_ROOT = Path(__file__).parents[1]
_EXAMPLE = re.compile(rb"```yaml\n# inferslo.yaml\n(.*?)```", re.S)


def check(data):
    with NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        try:
            config = load(Path(file.name))
        except UsageError as error:
            assert re.match(rf"{re.escape(file.name)}:\d+: ", str(error))
            return
    config.alerting.health()
    assert all(0 < objective.target <= 1 for objective in Profile.of(config).objectives)
    assert not list(_not_finite(config.model_dump(warnings=False)))


def _not_finite(value, path=""):
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _not_finite(inner, f"{path}.{key}")
    elif isinstance(value, float) and value - value != 0:
        yield path


def seeds():
    for page in sorted((_ROOT / "docs").glob("*.md")):
        yield from _EXAMPLE.findall(page.read_bytes())
    yield b"push: &a {labels: {model: m}}\nsources: [{<<: *a, path: a.log, pattern: '(?P<status>.+)'}]\n"
