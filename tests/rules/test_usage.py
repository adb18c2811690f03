"""Token counts and cost are what genai-prices itself makes of the same usage object."""

import json
import random
from collections import defaultdict
from datetime import UTC, datetime

import httpx
import pytest
from genai_prices import extract_usage
from genai_prices.data_snapshot import get_snapshot

from inferslo import instrument
from inferslo.config.cost import CostSection
from inferslo.instrument import outbox
from inferslo.instrument.usage import Usage
from inferslo.ledger.pricing.pricer import Pricer
from inferslo.records import Batch
from tests.support.decoding import decode, jsonl, read_one
from tests.support.traffic import NOON

FIELDS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")
ATTRIBUTES = (
    "input_tokens",
    "output_tokens",
    "cache_read.input_tokens",
    "cache_creation.input_tokens",
    "total_tokens",
)
COUNTED = [f"{name}_tokens" for name in ("input", "cache_read", "cache_write", "output", "cache_write_1h")]
COUNTED += ["output_reasoning_tokens"]

USAGES = [
    # An API's object, the same on a span, and the fields.
    (
        {
            "input_tokens": 8000,
            "cache_read_input_tokens": 5000,
            "cache_creation_input_tokens": 200,
            "output_tokens": 30,
        },
        (13_200, 30, 5000, 200),
        (13_200, 5000, 200, 30),
    ),
    (
        {
            "inputTokens": 50,
            "cacheReadInputTokens": 0,
            "cacheWriteInputTokens": 2000,
            "outputTokens": 30,
            "totalTokens": 2080,
        },
        (50, 30, 0, 2000),
        (2050, 0, 2000, 30),
    ),
    (
        {
            "prompt_tokens": 900,
            "completion_tokens": 30,
            "prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 700},
        },
        (900, 30, 100, 700),
        (900, 100, 700, 30),
    ),
    (  # Gemini's thinking, through its OpenAI-compatible API.
        {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 2700},
        (1000, 200, None, None, 2700),
        (1000, None, None, 1700),
    ),
    (  # Only the total shows that the cache was counted apart.
        {"prompt_tokens": 800, "completion_tokens": 30, "cached_tokens": 500, "total_tokens": 1330},
        (800, 30, 500, None, 1330),
        (1300, 500, None, 30),
    ),
    (  # A gateway that fills in two APIs' names.
        {
            "prompt_tokens": 900,
            "input_tokens": 0,
            "completion_tokens": 30,
            "output_tokens": 0,
            "prompt_tokens_details": {"cached_tokens": 0},
            "cache_read_input_tokens": 800,
        },
        (900, 30, 800),
        (900, 800, None, 30),
    ),
    ({"prompt_tokens": 4, "total_tokens": 4}, (4, None, None, None, 4), (4, None, None, None)),
]


def counts(request):
    return tuple(getattr(request, name) for name in FIELDS)


def test_every_source_counts_the_same_tokens(record, answer):
    answers = []
    for usage, on_span, _ in USAGES:
        named = zip(ATTRIBUTES, on_span, strict=False)
        answers.append(
            answer(usage=usage, attributes={f"gen_ai.usage.{a}": n for a, n in named if n is not None})
        )
    assert list(map(counts, record(answers))) == [fields for *_, fields in USAGES]


def made_up_usage(extractor, draw):
    """Fill every plain path that holds tokens of text, with wholes that are larger than their parts."""
    targets = defaultdict(set)
    for mapping in extractor.mappings:
        steps = (mapping.path,) if isinstance(mapping.path, str) else tuple(mapping.path)
        if all(isinstance(step, str) for step in steps):
            targets[steps].add(mapping.dest)
    usage, required = {}, {mapping.dest for mapping in extractor.mappings if mapping.required}
    for (*parents, key), found in targets.items():
        if found.isdisjoint(COUNTED) and found.isdisjoint(required):
            continue
        whole, hour = found in ({"input_tokens"}, {"output_tokens"}), "cache_write_1h_tokens" in found
        holder = usage
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[key] = draw.randrange(*((5000, 9000) if whole else (1, 99) if hour else (100, 999)))
    return usage


def test_each_of_the_librarys_extractors_is_followed_in_logs_and_in_replies():
    draw, lines, wanted = random.Random(3), [], []
    for provider in get_snapshot().providers:
        for extractor in provider.extractors or ():
            if extractor.root in ("usage", "usageMetadata") and (usage := made_up_usage(extractor, draw)):
                line = {"provider": provider.id, "status": 200, extractor.root: usage}
                lines.append(line)
                stated = extractor.extract(line)[1]
                wanted.append(list(map(stated.reported_value, COUNTED[:5])))
    fields = (*FIELDS, "cache_write_1h_tokens")
    assert len(lines) > 80
    logged = decode(jsonl(*lines)).requests
    for line, request, expected in zip(lines, logged, wanted, strict=True):
        replied = Usage()
        replied.read(line)
        assert [getattr(request, name) or 0 for name in fields] == expected, line
        assert [replied.tokens(line["provider"]).get(name, 0) for name in fields] == expected, line


def claude(fresh, read, written, for_an_hour=0):
    split = {"ephemeral_5m_input_tokens": written - for_an_hour, "ephemeral_1h_input_tokens": for_an_hour}
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written, "cache_creation": split}
    return {"model": "claude-sonnet-4-5", "usage": {"input_tokens": fresh, "output_tokens": 300, **cache}}


BEDROCK = {
    "model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "usage": {
        "inputTokens": 50,
        "outputTokens": 300,
        "cacheReadInputTokens": 900,
        "cacheWriteInputTokens": 20_000,
        "cacheDetails": [{"ttl": "5m", "inputTokens": 5000}, {"ttl": "1h", "inputTokens": 15_000}],
    },
}
OPENAI = {
    "model": "gpt-6.2-sol",
    "usage": {
        "prompt_tokens": 20_050,
        "completion_tokens": 300,
        "prompt_tokens_details": {"cache_write_tokens": 20_000},
    },
}
GROK = {
    "model": "grok-4-0709",
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 900,
        "completion_tokens_details": {"reasoning_tokens": 500},
    },
}


@pytest.mark.parametrize(
    ("provider", "flavor", "body"),
    [
        ("anthropic", "default", claude(10, 60_000, 2000)),
        ("anthropic", "default", claude(50, 0, 20_000, for_an_hour=15_000)),
        ("anthropic", "default", claude(50, 150_000, 60_000, for_an_hour=100)),
        ("aws", "default", BEDROCK),
        ("openai", "chat", OPENAI),
        ("x-ai", "chat", GROK),
    ],
)
def test_a_reply_costs_what_the_library_says(provider, flavor, body):
    usage = extract_usage(body, provider_id=provider, api_flavor=flavor)
    wanted = usage.calc_price(genai_request_timestamp=datetime.fromtimestamp(NOON, UTC)).total_price
    request = read_one({"ts": NOON, "status": 200, "provider": provider, **body})
    assert Pricer(CostSection()).priced(Batch.of([request])).cost_usd[0] == pytest.approx(float(wanted))


def test_own_prices_can_charge_for_cache_writes():
    request = read_one({"status": 200, **claude(1_000_000, 0, 3_000_000, for_an_hour=1_000_000)})

    def usd(**rates):
        section = CostSection(prices=[{"input_per_million": 1, "output_per_million": 0, **rates}])
        return Pricer(section).priced(Batch.of([request])).cost_usd[0]

    assert [
        usd(),
        usd(cache_write_per_million=2),
        usd(cache_write_per_million=2, cache_write_1h_per_million=5),
    ] == [4, 7, 10]


@pytest.mark.parametrize(
    ("line", "settings", "fields"),
    [
        # The request line's own names are already sums.
        (
            {"input_tokens": 900, "cached_input_tokens": 100, "cache_write_tokens": 200},
            {},
            (900, 100, 200, None),
        ),
        ({"input_tokens": 13_000, **claude(8000, 5000, 0)}, {}, (13_000, 5000, 0, 300)),
        ({"input_tokens": 50, "cached_input_tokens": 2000}, {}, (2050, 2000, None, None)),
        (
            claude(8000, 5000, 0),
            {"fields": {"cached_input_tokens": "usage.cache_read_input_tokens"}},
            (13_000, 5000, 0, 300),
        ),
        ({"usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": 70}}, {}, (9, None, None, 70)),
    ],
)
def test_nothing_is_added_twice_or_left_out(line, settings, fields):
    assert counts(read_one(line, **settings)) == fields


def test_litellms_zero_is_a_price_only_for_a_cache_hit():
    lines = [{"response_cost": 0.0}, {"response_cost": 0.0, "cache_hit": True}, {"cost_usd": 0}]
    assert decode(jsonl(*(line | {"status": 200} for line in lines))).column("cost_usd") == [None, 0, 0]


@pytest.mark.parametrize(
    ("url", "body", "usd"),
    [
        (
            f"bedrock-runtime.us-east-1.amazonaws.com/model/{BEDROCK['model']}/converse",
            {"usage": BEDROCK["usage"]},
            1.1 * 0.11367,
        ),
        (
            "generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent",
            {
                "usageMetadata": {
                    "promptTokenCount": 300,
                    "candidatesTokenCount": 100,
                    "thoughtsTokenCount": 1000,
                }
            },
            0.011375,
        ),
    ],
)
def test_a_client_whose_model_is_in_the_url_is_priced(tmp_path, monkeypatch, url, body, usd):
    monkeypatch.setattr(outbox, "_outboxes", {})
    mock = httpx.MockTransport(lambda _: httpx.Response(200, json=body))
    httpx.Client(transport=instrument.Transport(mock, destination=tmp_path / "lines")).post(f"https://{url}")
    assert instrument.flush(60)
    request = read_one(json.loads((tmp_path / "lines").read_text()) | {"ts": NOON})
    assert Pricer(CostSection()).priced(Batch.of([request])).cost_usd[0] == pytest.approx(usd)
