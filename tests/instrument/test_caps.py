import pytest

from inferslo.instrument import Fallback
from inferslo.instrument.caps import cap_output
from inferslo.instrument.fallbacks import url_for

CHAT = "/v1/chat/completions"


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("path", "provider", "body", "changes"),
    [
        (CHAT, "local", {}, {"max_tokens": 100}),
        (CHAT, "openai", {"max_tokens": None}, {"max_completion_tokens": 100}),
        (CHAT, "openai", {"max_tokens": 101}, {"max_tokens": 100}),
        (CHAT, "local", {"max_tokens": 100}, {}),
        (CHAT, "local", {"max_completion_tokens": 5}, {}),
        (CHAT, "local", {"max_tokens": -1}, {"max_tokens": 100}),
        (CHAT, "local", {"max_tokens": 5, "n_predict": 500}, {"n_predict": 100}),
        (CHAT, "local", {"min_tokens": 200}, {"max_tokens": 100, "min_tokens": 100}),
        (CHAT, "local", {"max_tokens": "many"}, {}),
        ("/v1/completions", "openai", {}, {}),
        ("/v1/completions", "local", {}, {"max_tokens": 100}),
        ("/completion", "local", {}, {"n_predict": 100}),
        ("/v1/responses", "openai", {}, {"max_output_tokens": 100}),
        ("/v1/responses", "openai", {"max_output_tokens": 50}, {}),
        ("/v1/messages", "anthropic", {"max_tokens": 500}, {"max_tokens": 100}),
        ("/v1/messages", "anthropic", {"max_tokens": 1100, **thinking(1050)}, {}),
        (
            "/v1/messages",
            "anthropic",
            {"max_tokens": 5000, **thinking(4000)},
            {"max_tokens": 1124, **thinking(1024)},
        ),
        ("/api/chat", "local", {"options": {"seed": 1}}, {"options": {"seed": 1, "num_predict": 100}}),
        ("/api/generate", "local", {"options": {"num_predict": -1}}, {"options": {"num_predict": 100}}),
        ("/api/generate", "local", {"options": {"num_predict": 9}}, {}),
        ("/v1/threads/t/messages", "openai", {}, {}),
        ("/v1/embeddings", "openai", {}, {}),
    ],
)
def test_each_protocol_is_capped_in_its_own_field_and_a_lower_limit_stands(path, provider, body, changes):
    assert cap_output(body, path, provider, 100) == changes


def test_a_cap_is_never_one_that_the_api_refuses():
    assert cap_output({}, "/v1/responses", "openai", 4) == {"max_output_tokens": 16}
    for cap in (1, 1024, 1025, 2048, 10_000):
        changes = cap_output({"max_tokens": 64_000, **thinking(60_000)}, "/v1/messages", "anthropic", cap)
        assert 1024 <= changes["thinking"]["budget_tokens"] < changes["max_tokens"] <= max(cap, 2048)


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("", CHAT, CHAT),
        ("/api/v1/", "/openai/deployments/big/chat/completions", "/api/v1/chat/completions"),
        ("/openai/v1?version=2", "/v1/responses", "/openai/v1/responses?version=2"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/v1", "/proxy/api/chat", "/api/chat"),
        ("/cpu", "/predict", "/cpu/predict"),
    ],
)
def test_a_fallbacks_base_url_is_read_as_an_sdk_reads_it(base, path, expected):
    assert url_for(Fallback(f"http://spare.test{base}"), path) == f"http://spare.test{expected}"
