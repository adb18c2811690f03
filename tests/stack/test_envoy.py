"""Real Envoy in front of a server that fails in every way. The caller's own record is the truth."""

import pytest

from tests.support.caller import Caller, endings, faulty_upstream
from tests.support.gateways import envoy
from tests.support.processes import eventually, free_port

pytestmark = pytest.mark.heavy

ROUTES = [
    {"match": {"prefix": "/down"}, "route": {"cluster": "down"}},
    {"match": {"prefix": "/hang"}, "route": {"cluster": "up", "timeout": "1s"}},
    {"match": {"safe_regex": {"regex": "/(ok|reset|stream[^/]*|[0-9]+)/.*"}}, "route": {"cluster": "up"}},
]
FAILING = ("429", "500", "503", "down", "hang", "reset")


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    folder = tmp_path_factory.mktemp("envoy")
    with (
        faulty_upstream() as upstream,
        envoy(folder, ROUTES, {"up": upstream.server_port, "down": free_port()}) as url,
    ):
        caller = Caller(url)
        for fault in ("ok", "400", *FAILING):
            caller.call(f"/{fault}/v1/chat/completions")
        caller.call("/unrouted/v1/chat/completions", refusal="failed")
        for fault in ("stream", "stream-cut", "stream-stall"):
            caller.call(f"/{fault}/v1/chat/completions", stream=True, leave=fault == "stream-stall")
        assert caller.endings() == {"ok": 2, "invalid": 1, "failed": len(FAILING) + 2, "cancelled": 1}
        for log in (folder / "envoy.log", folder / "envoy.json"):
            eventually(lambda log=log: len(log.read_text().splitlines()) == len(caller.seen), "the lines")
    return folder, caller


@pytest.mark.parametrize("log", ["envoy.log", "envoy.json"])
def test_its_log_gives_what_the_caller_saw(called, cli, log):
    folder, caller = called
    report = cli("report", folder / log, "--format", "json").json()
    assert endings(report) == caller.endings()
    assert report["outcomes"]["timeout"] == 1
