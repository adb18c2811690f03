"""Real LiteLLM posts its payloads and its spans to real agents. The caller's own record is the truth."""

import os
import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.agent import running_agent
from tests.support.caller import INPUT_TOKENS, OUTPUT_TOKENS, Caller, endings, faulty_upstream, objective
from tests.support.gateways import KEY, litellm
from tests.support.processes import eventually, free_port

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]

CHAT = {"path": "/v1/chat/completions", "messages": [{"role": "user", "content": "Hi"}]}
PRICES = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.002}
SLOW_SECONDS = 4
TOKEN = "sesame"


def config(upstream, agent):
    def model(name, fault, **more):
        base = f"{upstream}/{fault}/v1" if fault else f"http://127.0.0.1:{free_port()}/v1"
        parameters = {"model": "openai/smol", "api_base": base, "api_key": "none", "num_retries": 0}
        return {"model_name": name, "litellm_params": parameters | PRICES | more}

    models = [model(fault, fault) for fault in ("ok", "400", "401", "404", "500", "stream", "stream-cut")]
    models += [model("dead", None), model("slow", "hang", timeout=SLOW_SECONDS), model("doomed", "503")]
    models.append(model("retried", "500", num_retries=2))
    callback = {"callback_type": "generic_api", "endpoint": f"{agent}/v1/requests", "max_retries": 7}
    callback["retry_delay"] = 1
    callback["headers"] = {"Authorization": "os.environ/INFERSLO_AUTHORIZATION"}
    return {
        "callback_settings": {"inferslo": callback},
        "model_list": models,
        "router_settings": {"fallbacks": [{"dead": ["ok"]}, {"slow": ["ok"]}, {"doomed": ["500"]}]},
        "litellm_settings": {"callbacks": ["inferslo", "otel"], "turn_off_message_logging": True},
    }


@contextmanager
def guarded_agent(folder, port):
    with running_agent(folder, port=port, env=os.environ | {"INFERSLO_TOKEN": TOKEN}) as agent:
        agent.http.headers["Authorization"] = f"Bearer {TOKEN}"
        yield agent


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    """Yield the caller and two agents. The one that takes payloads is killed, and misses a batch."""
    folder, port = tmp_path_factory.mktemp("litellm"), free_port()
    for name in ("payloads", "spans"):
        (folder / name).mkdir()
    with ExitStack() as stack:
        upstream = stack.enter_context(faulty_upstream())
        spans = stack.enter_context(running_agent(folder / "spans"))
        environment = {"INFERSLO_AUTHORIZATION": f"Bearer {TOKEN}"}
        environment |= {"OTEL_EXPORTER": "otlp_http", "OTEL_ENDPOINT": f"{spans.url}/v1/traces"}
        url = stack.enter_context(
            litellm(folder, config(upstream.url, f"http://127.0.0.1:{port}"), **environment)
        )
        caller = Caller(url, {"Authorization": f"Bearer {KEY}"})
        with guarded_agent(folder / "payloads", port) as payloads:
            for model in ("400", "500", "doomed", "retried"):
                caller.call(**CHAT, model=model)
            for model in ("401", "404"):
                caller.call(**CHAT, model=model, refusal="failed")
            for model in ("stream-cut", "stream"):
                caller.call(**CHAT, model=model, stream=True)
            for model in ("slow", *["dead"] * 5, "ok"):
                caller.call(**CHAT, model=model)
            assert caller.endings() == {"ok": 8, "failed": 6, "invalid": 1}
            eventually(lambda: payloads.report()["outcomes"]["ok"] == 8, "LiteLLM to post its last payload")
            payloads.process.kill()
        caller.call(**CHAT, model="dead")
        time.sleep(7)  # LiteLLM posts every 5 s.
        agents = {
            "payloads": stack.enter_context(guarded_agent(folder / "payloads", port)),
            "spans": spans,
        }
        for name, agent in agents.items():
            eventually(
                lambda agent=agent: agent.report()["requests"] >= len(caller.seen), f"all the {name}", 90
            )
        yield caller, agents


@pytest.mark.parametrize("source", ["payloads", "spans"])
def test_each_call_counts_once_with_the_ending_that_its_caller_saw(called, source):
    caller, agents = called
    assert endings(agents[source].report()) == caller.endings()


@pytest.mark.parametrize("source", ["payloads", "spans"])
def test_a_call_that_fell_back_takes_its_whole_time(called, source):
    caller, agents = called
    slow = [seen for seen in caller.seen if seen.ending == "ok" and seen.seconds > 3]
    assert slow
    latency = objective(agents[source].report(), "latency")
    assert latency["good"] == caller.endings()["ok"] - len(slow)


def test_the_cost_is_that_of_the_answers(called):
    caller, agents = called
    each = INPUT_TOKENS * PRICES["input_cost_per_token"] + OUTPUT_TOKENS * PRICES["output_cost_per_token"]
    cost = agents["payloads"].report()["cost"]  # LiteLLM also charges for the start of the stream that broke.
    assert cost["usd"] - cost["failed_usd"] == pytest.approx(caller.endings()["ok"] * each)
