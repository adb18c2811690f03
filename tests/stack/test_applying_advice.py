"""Advice goes from the real agent, through the openai SDK, to real llama-server."""

from contextlib import closing

import openai

from inferslo.instrument import AdviceClient, instrument_client
from tests.support.agent import running_agent
from tests.support.llama import MODEL, llama_server
from tests.support.processes import eventually


def test_a_forced_cap_shortens_real_replies_until_it_is_released(tmp_path):
    with (
        llama_server(tmp_path) as server,
        running_agent(tmp_path) as agent,
        closing(AdviceClient(agent.url, refresh_seconds=0.2)) as advice,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", timeout=300) as client,
    ):
        instrument_client(client, destination=agent.url, advice=advice, apply=["cap_output_tokens"])

        def tokens(**limit):
            messages = [{"role": "user", "content": "Write a long essay."}]
            reply = client.chat.completions.create(
                model=MODEL, messages=messages, extra_body={"ignore_eos": True}, **limit
            )
            return reply.usage.completion_tokens

        assert tokens(max_tokens=12) == 12
        order = {"action": "cap_output_tokens", "duration": "5m", "parameters": {"max_output_tokens": 5}}
        agent.http.post("/v1/advice/force", json={**order, "scope": {"model": MODEL}}).raise_for_status()
        eventually(lambda: advice.active(model=MODEL), "the advice")
        limits = [{"max_tokens": 12}, {"max_completion_tokens": 12}, {}, {"max_tokens": 3}]
        assert [tokens(**limit) for limit in limits] == [5, 5, 5, 3]

        agent.http.post("/v1/advice/release").raise_for_status()
        eventually(lambda: not advice.active(model=MODEL), "it to lift")
        assert tokens(max_tokens=12) == 12
        eventually(lambda: agent.report()["requests"] == 6, "the lines")
        assert agent.metrics().sum("inferslo_degraded_requests_total") == 3
