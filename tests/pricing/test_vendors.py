"""List prices are what genai-prices gives when it is called for each request."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from inferslo.ledger.pricing import library, vendors
from inferslo.ledger.pricing.vendors import list_price, tariff_for, vendor_of
from inferslo.units import DAY
from tests.support.traffic import NOON, line

PROVIDERS = get_snapshot().providers
JUNE_10 = datetime(2025, 6, 10, tzinfo=UTC).timestamp()
MIXED = [
    ("openai", "gpt-4o-mini"),
    ("openai", "GPT-4o-2024-08-06"),
    ("openai", "o3"),
    ("azure", "gpt-4.1"),
    ("anthropic", "claude-sonnet-4-5-20250929"),
    ("vertex_ai", "gemini-2.5-pro"),
    ("bedrock", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"),
    ("deepseek", "deepseek-chat"),
    ("perplexity", "sonar"),
    ("groq", "llama-3.1-8b-instant"),
]


def by_the_library(provider, model, ts, inputs, outputs, cached):
    usage = Usage(input_tokens=inputs, output_tokens=outputs, cache_read_tokens=cached)
    at = datetime.fromtimestamp(ts, UTC)
    return calc_price(usage, model, provider_id=provider, genai_request_timestamp=at).total_price


def test_a_mixed_log_costs_what_the_library_says_of_each_request(cli, tmp_path):
    draw, text, wanted = random.Random(7), [], {}
    for _ in range(3000):
        provider, model = draw.choice(MIXED)
        ts = round(JUNE_10 + draw.uniform(-3, 3) * DAY + draw.choice((0, 260)) * DAY)
        inputs = draw.choice((draw.randrange(4000), draw.randrange(400_000), 200_000, 200_001))
        outputs, cached = draw.randrange(2000), draw.choice((0, draw.randrange(inputs + 1), inputs))
        used = {"input_tokens": inputs, "output_tokens": outputs, "cached_input_tokens": cached}
        status = draw.choice(("ok", "ok", "ok", 499, 500, 504))
        text.append(line(ts, provider=provider, model=model, status=status, **used))
        wanted[model] = wanted.get(model, Decimal()) + by_the_library(provider, model, ts, *used.values())
    (tmp_path / "mixed.log").write_text("".join(text))
    cost = cli("report", "mixed.log", "--format", "json").json()["cost"]
    assert cost["unpriced_requests"] == 0
    assert cost["usd"] == pytest.approx(float(sum(wanted.values())), abs=1e-6)
    by_model = {share["name"]: share["usd"] for share in cost["by_model"]}
    assert by_model == pytest.approx({model: float(usd) for model, usd in wanted.items()}, abs=1e-6)


def test_every_model_of_every_provider_is_found_and_priced_as_by_the_library():
    draw, compared = random.Random(1), 0
    for provider in PROVIDERS:
        for listed in provider.models:
            tariff = tariff_for(provider.id, listed.id)
            model = provider.find_model(listed.id, all_providers=PROVIDERS)
            if model is None:
                continue
            for inputs in (1000, 1_100_000) if tariff else (1000,):
                ts = NOON + draw.uniform(-400, 400) * DAY
                usage = Usage(input_tokens=inputs, output_tokens=70, cache_read_tokens=300)
                wanted = model.get_prices(datetime.fromtimestamp(ts, UTC)).calc_price(usage)["total_price"]
                # What is sold by the second or the image costs the library nothing, and is unknown here.
                usd = tariff.usd(*np.array([[ts], [inputs], [70], [300]]))[0] if tariff else 0
                assert usd == pytest.approx(float(wanted), abs=1e-12), (provider.id, listed.id)
            if tariff:
                assert tariff.at(NOON).model == model.id
                compared += 1
    assert compared > 2000


@pytest.mark.parametrize("model", ["gpt-5.2-20251211", "gpt-4o-2024-11-20", "claude-opus-4-1@20250805"])
def test_dated_names_and_resold_models_are_found_as_by_the_library(model):
    assert list_price(model, "azure", NOON).model == calc_price(Usage(), model, provider_id="azure").model.id


@pytest.mark.parametrize(
    ("provider", "model", "vendor"),
    [
        ("OpenAI ", "", "openai"),
        ("azure.ai.openai", "", "azure"),
        ("azure_ai", "", "azure"),
        ("aws.bedrock", "", "aws"),
        ("bedrock_converse", "", "aws"),
        ("gcp.gen_ai", "", "google"),
        ("vertex_ai-anthropic_models", "", "google"),
        ("x_ai", "", "x-ai"),
        ("fireworks_ai", "", "fireworks"),
        ("mistral_ai", "", "mistral"),
        ("", "openai/gpt-4o", "openai"),
        ("litellm", "bedrock/amazon.nova-pro-v1:0", "aws"),
        ("hosted_vllm", "openai/gpt-4o", None),
        ("openai_like", "gpt-4o", None),
        ("", "gpt-4o", None),
        ("", "openai/gpt-oss-20b", None),
        ("", "mistralai/Mistral-7B-Instruct-v0.3", None),
        ("", "google/gemma-3-27b-it", None),
    ],
)
def test_a_provider_is_known_by_its_usual_spellings_and_never_guessed(provider, model, vendor):
    assert vendor_of(provider, model) == vendor


def test_a_plan_may_ask_for_a_models_price_without_its_provider():
    price = list_price("gpt-4o-mini", None, NOON)
    assert (price.provider, price.input_per_million, price.output_per_million) == ("openai", 0.15, 0.6)
    assert list_price("openai/gpt-4o-mini", "openai", NOON) == price
    assert list_price("gpt-4o-mini", "ollama", NOON) is None
    assert list_price("whisper-large-v3", "groq", NOON) is None


def test_a_price_changes_at_midnight_utc():
    assert [list_price("o3", "openai", JUNE_10 + late).input_per_million for late in (-0.001, 0)] == [10, 2]


def test_pricing_does_not_import_the_library():
    code = """if True:
        import json, sys
        from inferslo.ledger.pricing import vendors
        print(json.dumps([bool(vendors.list_price("gpt-4o", "azure", 0)), "genai_prices" in sys.modules]))"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", code])) == [True, False]


def test_the_installed_list_can_be_read_in_parts(monkeypatch):
    monkeypatch.setattr(library, "_imported", lambda error: pytest.fail(f"{error!r}"))
    assert library.providers(lambda each: each.id) == [provider.id for provider in PROVIDERS]
    for provider in PROVIDERS:
        assert library.models(provider.id, lambda each: each.id) == [each.id for each in provider.models]


def test_a_list_that_is_laid_out_otherwise_gives_the_same_prices(monkeypatch):
    def prices():
        vendors._vendors.cache_clear()
        vendors._models.cache_clear()
        return [tariff_for.__wrapped__(vendor_of(*pair), pair[1]).prices for pair in MIXED]

    usual = prices()
    monkeypatch.setattr(library, "_PROVIDER", library._MODEL)
    assert prices() == usual
