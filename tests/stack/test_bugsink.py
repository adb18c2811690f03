"""Events are read back from Bugsink, a real server for Sentry's protocol."""

import json
import os
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from inferslo.agent.parts.notifying import Notifiers
from tests.support.needs import python_program
from tests.support.processes import eventually, free_port, running
from tests.support.traffic import lines

pytestmark = pytest.mark.heavy

PROMPT, CREDENTIAL = "my-private-prompt", "sk-planted-credential"
SET_UP = """
from django.core.management import call_command
call_command("migrate", verbosity=0)
call_command("create_auth_token")
from projects.models import Project
from teams.models import Team
print(Project.objects.create(name="t", team=Team.objects.create(name="t")).dsn)
"""


@pytest.fixture
def bugsink(tmp_path, monkeypatch):
    """Return a client for its API, and put its DSN in the environment."""
    programs = Path(python_program("bugsink-manage", "bugsink", "bugsink==2.6.2")).parent
    port, home = free_port(), tmp_path / "bugsink"
    url = f"http://127.0.0.1:{port}"
    home.mkdir()

    def call(program, *arguments):
        return subprocess.check_output([programs / program, *arguments], cwd=home, text=True)

    call("bugsink-create-conf", "--template=local", f"--port={port}")
    with (home / "bugsink_conf.py").open("a") as settings:
        settings.write(
            f"\nBUGSINK.update(PHONEHOME=False, BASE_URL={url!r})\nALLOWED_HOSTS = ['127.0.0.1']\n"
        )
    token, dsn = call("bugsink-manage", "shell", "-v0", "-c", SET_UP).split()[-2:]
    monkeypatch.setenv("DSN", dsn)
    server = [programs / "gunicorn", "--bind", f"127.0.0.1:{port}", "bugsink.wsgi"]
    with (
        running(server, home / "log", f"{url}/health/ready", cwd=home, env={**os.environ, "HOME": str(home)}),
        httpx.Client(base_url=f"{url}/api/canonical/0", headers={"authorization": f"Bearer {token}"}) as api,
    ):
        api.timeout = 60
        yield lambda path, **query: api.get(path, params=query).raise_for_status().json()


def test_events_are_grouped_as_promised_and_hold_no_prompt_or_credential(bugsink, stepped, cli):
    agent = stepped("notifiers: [{kind: sentry, dsn: {env: DSN}, interval: 1m}]", now=time.time() - 120)
    planted = {"prompt": PROMPT, "headers": {"authorization": CREDENTIAL}, "error": f"{PROMPT} {CREDENTIAL}"}
    for count in (20, 30):
        agent.append(
            lines(count, agent.now, status=504, **planted)
            + lines(count, agent.now, status=504, model="big", **planted)
            + lines(count, agent.now, status=503, **planted)
            + lines(count, agent.now, status=503, route="/embed", **planted)
        )
        agent.step(60)
    with agent.engine.log_errors("reading"):
        raise ValueError(f"cannot parse {planted}")
    notifiers = agent.feature(Notifiers)
    notifiers.start()
    try:
        eventually(lambda: agent.metrics().sum("inferslo_notifications_queued") == 0, "delivery", 120)
    finally:
        notifiers.stop()
    assert cli("check", "--notify", "--config", "inferslo.yaml").code == 0

    issues = {}
    for issue in bugsink("/issues/", project=1)["results"]:
        listed = bugsink("/events/", issue=issue["id"])["results"]
        issues[issue["calculated_value"]] = [bugsink(f"/events/{event['id']}/")["data"] for event in listed]
    counts = {
        tuple(events[0]["tags"][tag] for tag in ("cause", "route", "model")): sorted(
            event["extra"]["count"] for event in events
        )
        for events in issues.values()
        if "cause" in events[0]["tags"]
    }
    assert counts == {
        ("timeout", "/chat", "m"): [20, 30],
        ("timeout", "/chat", "big"): [20, 30],
        ("overloaded", "/chat", "m"): [20, 30],
        ("overloaded", "/embed", "m"): [20, 30],
    }
    for start in ("[PAGE] inference: availability is burning", "in reading", "[TEST] inference"):
        assert sum(title.startswith(start) for title in issues) == 1, list(issues)
    key = httpx.URL(os.environ["DSN"]).username
    assert not [secret for secret in (PROMPT, CREDENTIAL, key) if secret in json.dumps(issues)]
