"""Exports, declared JSON formats, `where:` and doubts. The first byte chooses the settings."""

from fuzz import logs
from tests.collector.test_exports import EXPORTS
from tests.support.needs import ROOT

_READINGS = (
    {},
    {"where": {"msg": "*", "model": ["m*", "!x"]}},
    {"where": {"a.b": "!*", "status": ""}, "fields": {"tenant": "request.uri"}},
)
_CASES = ROOT / "tests/collector/cases"


def check(data):
    result = logs.read(data[1:], **_READINGS[sum(data[:1]) % len(_READINGS)])
    assert all(len(doubt) < 10_000 for doubt in result.doubts)


def seeds():
    texts = [export(logs.JSON.splitlines()).encode() for export in EXPORTS.values()]
    texts += [path.read_bytes()[:5000] for path in sorted(_CASES.glob("*/input.*"))]
    return [bytes([choice]) + text for choice in range(len(_READINGS)) for text in texts]
