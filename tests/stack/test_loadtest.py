"""`inferslo loadtest` against real llama-server, whose own counters are the truth."""

import httpx
import pytest

from tests.support.agent import Scraped
from tests.support.llama import MODEL, llama_server


def test_sizes_are_as_asked_prompts_miss_the_cache_and_the_server_agrees(cli, tmp_path):
    with llama_server(tmp_path) as server:
        sizes = ["--input-tokens", 80, "--output-tokens", 6, "--timeout", "5m"]
        load = ["--rate", "1,3", "--duration", "3s", "--log", "lines.log", "--format", "json"]
        result = cli("loadtest", server.url, "--model", MODEL, *sizes, *load).json()
        counters = Scraped(httpx.get(f"{server.url}/metrics").text.replace("llamacpp:", ""))
    for step in result["steps"]:
        assert step["outcomes"]["ok"] == step["requests"] > 0
        assert step["mean_input_tokens"] == pytest.approx(80, abs=1)
        assert step["mean_output_tokens"] == 6
        assert 0 < step["ttft_seconds"]["mean"] < step["latency_seconds"]["mean"]
    report = cli("report", "lines.log", "--format", "json").json()
    tokens = report["tokens"]
    assert report["requests"] == sum(step["requests"] for step in result["steps"]) + 2
    assert counters.sum("tokens_predicted_total") == tokens["output"]
    assert counters.sum("prompt_tokens_total") == tokens["input"] - tokens["cached_input"]
    # Only the chat template's opening, about 25 tokens, can come from the cache.
    assert tokens["cached_input"] <= 27 * report["requests"]
