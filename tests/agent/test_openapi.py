"""The routes keep to /openapi.json, also on input that a schema is too loose to lead a fuzzer to."""

import dataclasses
import inspect
import json
import re

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inferslo.advice.policy import ACTIONS, PARAMETERS
from inferslo.agent.http import models
from inferslo.agent.http.push_store import Pushed
from tests.support.traffic import NOON, lines

seeded = settings(
    max_examples=20,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
NUMBERS = st.sampled_from(
    ["0", "00", "1", "02", "13", "53", "0001", "1969", "2026", "9999", "9" * 20, "²", "٣", ".5"]
)
FORMS = [
    "{}",
    "{}-{}",
    "{}-{}-{}",
    "{}-Q{}",
    "{}-W{}",
    "{}d",
    "{}w{}s",
    "{}ms",
    "{}-{}-{}T{}:{}+{}:00",
    "last-{}",
]
TIMES = st.builds(lambda form, parts: form.format(*parts), st.sampled_from(FORMS), st.tuples(*[NUMBERS] * 6))
TEXTS = st.sampled_from(["", "low", "*", "\x00", "\ud83d", "a\nb", "<b>", "x" * 3000])
VALUES = TEXTS | st.integers() | st.floats() | st.lists(TEXTS, max_size=2) | st.none()
SCOPES = st.dictionaries(st.sampled_from(["route", "model", "tenant"]), TEXTS, max_size=2)
ORDERS = st.fixed_dictionaries(
    {"action": st.sampled_from(ACTIONS), "duration": st.just("1h") | TIMES},
    optional={
        "scope": SCOPES,
        "parameters": st.dictionaries(
            st.sampled_from(sorted(set().union(*PARAMETERS.values()))), VALUES, max_size=1
        ),
    },
)


@pytest.fixture
def agent(stepped):
    agent = stepped("timezone: Pacific/Kiritimati")
    agent.append(lines(100, NOON - 60, 60, status=500))
    agent.step()
    return agent


@seeded
@given(st.dictionaries(st.sampled_from(["period", "from", "to", "at"]), TIMES, min_size=1, max_size=2))
def test_any_time_gets_a_report_or_a_reason(agent, query):
    assert {agent.http.get(path, params=query).status_code for path in ("/", "/v1/report")} in ({200}, {400})


@seeded
@given(ORDERS)
def test_any_order_is_taken_or_refused_and_spoils_no_page(agent, order):
    labels = {**order.get("scope", {}), "inferslo_action": order["action"]}
    for path, content in (("/v1/advice/force", order), ("/v1/webhook", {"alerts": [{"labels": labels}]})):
        assert agent.http.post(path, content=json.dumps(content)).status_code in (200, 400)
    agent.step()
    assert agent.metrics().samples and agent.get("/").text
    agent.http.post("/v1/advice/release")


def test_replies_have_the_declared_keys_and_no_others(agent):
    agent.http.post("/v1/advice/force", json={"action": "disable_streaming", "duration": "1h"})
    heard = agent.http.post("/v1/webhook", json={"alerts": [{"labels": {"inferslo_cause": "queueing"}}]})
    agent.step(10)
    advised = agent.get("/v1/advice?lifted=true")
    assert advised.json()["diagnosis"] and advised.json()["overrides"] and agent.alerts()
    for shape, reply in (
        (models.Advised, advised),
        (models.Heard, heard),
        (models.Alerts, agent.get("/v1/alerts")),
        (Pushed, agent.http.post("/v1/requests", content=lines(1, NOON) + "{\n")),
        (models.Problem, agent.http.get("/v1/advice?lifted=perhaps")),
    ):
        assert json.loads(msgspec.json.encode(msgspec.json.decode(reply.content, type=shape))) == reply.json()


def test_the_document_asks_for_a_token_only_where_this_agent_does(stepped, monkeypatch):
    def guarded():
        paths = agent.http.get("/openapi.json", auth=("", "sesame")).json()["paths"]
        assert all(
            operation["responses"]["200"]["content"] for one in paths.values() for operation in one.values()
        )
        return {
            path for path, one in paths.items() for operation in one.values() if operation["security"]
        }, set(paths)

    agent = stepped()
    assert not guarded()[0]
    monkeypatch.setenv("INFERSLO_READ_TOKEN", "sesame")
    agent.restart()
    some, every = guarded()
    assert every - some == {"/healthz", "/readyz"}


def test_every_reference_in_the_document_names_one_model(agent):
    reply = agent.get("/openapi.json")
    schemas = reply.json()["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/([^\"]+)", reply.text)) <= set(schemas)
    for name, model in inspect.getmembers(models, dataclasses.is_dataclass):
        assert list(schemas[name]["properties"]) == [field.name for field in dataclasses.fields(model)]
