"""Schemathesis calls a real agent by its own /openapi.json. INFERSLO_SOAK=1 runs long, on a new seed."""

import os
import secrets
import subprocess
import time

import pytest

from tests.support.agent import running_agent
from tests.support.needs import python_program
from tests.support.traffic import lines

pytestmark = pytest.mark.heavy

SOAK = os.environ.get("INFERSLO_SOAK") == "1"
TOKEN = "fuzzing-token"
SETTINGS = """
[checks]
# No schema can say which periods have begun, or which actions the configuration allows.
positive_data_acceptance.expected-statuses = ["2xx", "400", "401", "404", "415"]

# Both take more than they promise: a push may be any log, and OTLP's JSON may be empty.
[[operations]]
include-path = ["/v1/requests", "/v1/traces"]
checks.negative_data_rejection.enabled = false
"""


def test_every_reply_is_one_that_the_document_promises(tmp_path):
    schemathesis = python_program("schemathesis", "schemathesis", "schemathesis==4.32.5")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    seed, examples = (secrets.randbelow(10**6), 1000) if SOAK else (1, 10)
    environment = os.environ | {"INFERSLO_TOKEN": TOKEN, "INFERSLO_READ_TOKEN": "another"}
    with running_agent(tmp_path, env=environment) as agent:
        agent.http.headers["Authorization"] = f"Bearer {TOKEN}"
        failing = lines(50, time.time(), status=500) + lines(50, time.time())
        agent.http.post("/v1/requests", content=failing).raise_for_status()
        command = [schemathesis, "run", f"{agent.url}/openapi.json", "-H", f"Authorization: Bearer {TOKEN}"]
        command += [f"--seed={seed}", f"--max-examples={examples}", "--no-color"]
        command += ["--phases=examples,coverage,fuzzing", "--generation-database=none", "--max-redirects=0"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert not agent.metrics().sum("inferslo_internal_errors_total")
    assert "Traceback" not in (tmp_path / "agent.log").read_text()
