"""Which price a request gets, and what it is charged for."""

import math

import pytest
import yaml

from inferslo.config.cost import CostSection
from inferslo.ledger.pricing.pricer import Pricer, Why
from inferslo.records import Batch, Outcome, Request
from tests.support.traffic import NOON

GPT = {"ts": NOON, "provider": "openai", "model": "gpt-4o", "input_tokens": 1e6, "output_tokens": 1e5}
OWN = "prices: [{match: {model: gpt-*}, input_per_million: 1, output_per_million: $2}]"


def cost(section="{}", timezone="UTC", **fields):
    """Return the dollars, or the name of the hardware, or why there is neither."""
    section = CostSection.model_validate(yaml.safe_load(section))
    bill = Pricer(section, timezone).bill(Batch.of([Request(**GPT | fields)]))
    if not math.isnan(usd := bill.batch.cost_usd[0]):
        return round(usd, 9)
    return section.hardware[bill.machine[0]].name if bill.hosted[0] else Why(bill.why[0])


def test_the_line_comes_before_the_users_price_and_that_before_the_vendors():
    assert [cost(OWN, cost_usd=0.0), cost(OWN, cost_usd=7), cost(OWN), cost()] == [0, 7, 1.2, 3.5]


@pytest.mark.parametrize("model", ["deepseek-r1:7b", "mistral-7b", "gpt-oss-20b", "gpt-4o"])
def test_a_model_without_a_provider_gets_no_vendors_price(model):
    assert cost(provider=None, model=model) is Why.NO_PROVIDER
    assert cost(provider="ollama", model=model) is Why.NO_HARDWARE


def test_hardware_that_names_a_request_keeps_it_from_every_price():
    assert cost(f"{OWN}\nhardware: [{{name: l4, usd_per_hour: 1, match: {{model: gpt-4o}}}}]") == "l4"


def test_hardware_that_names_none_leaves_an_api_fallback_its_price():
    section = "hardware: [{name: l4, usd_per_hour: 1}]"
    assert [cost(section), cost(section, model="llama"), cost(section, provider=None)] == [3.5, "l4", "l4"]
    assert cost(section, input_tokens=None) is Why.NO_TOKENS


def test_a_gateways_cost_of_zero_does_not_keep_a_request_off_that_hardware():
    pricer = Pricer(CostSection.model_validate({"hardware": [{"name": "l4", "usd_per_hour": 1}]}))
    bill = pricer.bill(
        Batch.of([Request(**GPT | {"provider": p}, cost_usd=0) for p in ("hosted_vllm", "openai")])
    )
    assert (bill.hosted.tolist(), bill.batch.cost_usd.tolist()) == ([True, False], [0, 0])


def test_the_configuration_may_name_the_provider_and_model_of_a_deployment():
    section = "prices: [{match: {model: prod}, provider: azure, model: gpt-4o, discount: 20%}]"
    assert cost(section, provider=None, model="prod") == 2.8
    assert cost(section, provider="azure", model="staging") is Why.UNKNOWN_MODEL
    assert cost(section, provider="acme") is Why.UNKNOWN_PROVIDER


def test_a_dated_price_starts_at_local_midnight():
    section = "prices: [{start: 2026-03-02, per_request: 2}, {per_request: 1}]"
    midnight = NOON + 11 * 3600
    assert [cost(section, "Europe/Berlin", ts=midnight + late) for late in (-1, 0)] == [1, 2]


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"cached_input_tokens": 4e5}, 1.5 + 0.5 + 1),
        ({"cache_write_tokens": 4e5, "cache_write_1h_tokens": 1e5}, 2.5 + 1),
        ({"outcome": Outcome.CANCELLED}, 3.5),
        ({"outcome": Outcome.TIMEOUT, "output_tokens": None}, 2.5),
        ({"outcome": Outcome.CANCELLED, "output_tokens": None, "ttft_seconds": 1}, Why.UNFINISHED),
        ({"outcome": Outcome.OVERLOADED, "output_tokens": None, "input_tokens": None}, Why.UNFINISHED),
        ({"output_tokens": None}, Why.NO_TOKENS),
        ({"input_tokens": None, "cached_input_tokens": 5}, Why.NO_TOKENS),
        ({"output_tokens": None, "model": "text-embedding-3-small"}, 0.02),
        ({"ts": 0, "model": "o3"}, 2.8),
    ],
)
def test_a_request_costs_what_it_is_known_to_have_used(fields, wanted):
    assert cost(**fields) == wanted
    assert isinstance(cost(**fields), Why) == isinstance(wanted, Why)


def test_probes_are_neither_priced_nor_unpriced():
    bill = Pricer(CostSection()).bill(Batch.of([Request(**GPT)], synthetic=True))
    assert math.isnan(bill.batch.cost_usd[0])
    assert not bill.unpriced.any()


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("prices: [{input_per_million: 1}]", "output_per_million is missing"),
        ("prices: [{match: {model: a}}]", "has no price"),
        ("prices: [{model: a, per_request: 1}]", "move them under match"),
        ("prices: [{per_request: -1}]", "US dollars"),
        ("prices: [{per_request: 1, start: 2026-02-01, end: 2026-01-01}]", "end is not after start"),
        ("hardware: [{name: a, usd_per_hour: '0,800'}]", "US dollars"),
        ("hardware: [{name: a, usd_per_hour: .nan}]", "US dollars"),
        ("hardware: [{name: a, usd_per_hour: 1}, {name: a, usd_per_hour: 1}]", "use count"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_line_and_the_fix(cli, tmp_path, section, words):
    (tmp_path / "c.yaml").write_text(f"cost:\n  {section}\n")
    finished = cli("check", "--config", "c.yaml")
    assert finished.code == 2
    assert "c.yaml:2" in finished.err
    assert words in " ".join(finished.err.split())


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("prices: [{input_per_million: 0.0000025, output_per_million: 0.00001}]", "a million, 10"),
        ("prices: [{input_per_million: 1, output_per_million: 2, cached_input_per_million: 3}]", "swap"),
        ("prices: [{provider: antropic}]", "did you mean anthropic?"),
        ("prices: [{provider: vllm}]", "under cost.hardware"),
        ("prices: [{provider: openai, match: {model: prod}}]", "lists no price for prod"),
        ("prices: [{per_request: 1}, {per_request: 2, match: {model: a}}]", "entry 1 takes all"),
        ("hardware: [{name: a, usd_per_hour: '$1,200'}]", "monthly"),
        ("hardware: [{name: a, usd_per_hour: 1}, {name: b, usd_per_hour: 1}]", "will look idle"),
        ("hardware: [{name: a, usd_per_hour: 1, match: {route: '/a?b=1'}}]", "no request has the route"),
        ("prices: [{per_request: 1, end: 2026-01-01}, {per_request: 2}]", None),
        ("hardware: [{name: a, usd_per_hour: 1}, {name: b, usd_per_hour: 1, match: {model: b}}]", None),
    ],
)
def test_check_warns_of_what_is_probably_a_slip(cli, tmp_path, section, words):
    (tmp_path / "c.yaml").write_text(f"cost:\n  {section}\n")
    finished = cli("check", "--config", "c.yaml")
    assert finished.code == 0
    assert words in " ".join(finished.err.split()) if words else finished.err == ""
