"""Running `inferslo plan`, and checking its sums as a reader would."""

import math
import re

import pytest

COPILOT = "--rate 0.2 --hours-per-day 8 --input-tokens 1500 --output-tokens 300"
NIGHTLY = "--tokens-per-day 1M --input-share 90% --workload batch --always-on --third-parties banned"
SMALL = "--api-input-per-million 0.15 --api-output-per-million 0.60"
FRONTIER = "--api-input-per-million 2.50 --api-output-per-million 10"
TITLES = {"Hosted API": "api", "GPU": "gpu", "CPU": "cpu", "Hybrid": "hybrid"}

_NUMBER = r"\d[\d,]*(?:\.\d+)?"


def planned(cli, *words):
    """Return the JSON, with its options and figures by name."""
    plan = cli("plan", *arguments(words), "--format", "json").json()
    plan["option"] = {option["name"]: option for option in plan["options"]}
    plan["figure"] = {figure["name"]: (figure["value"], figure["origin"]) for figure in plan["figures"]}
    plan["says"] = " ".join(plan["cannot_conclude"] + plan["caveats"])
    return plan


def arguments(words):
    return [part for word in words for part in (word.split() if isinstance(word, str) else [word])]


def check_json(plan):
    figure = {name: value for name, (value, _) in plan["figure"].items()}
    requests = figure["rate"] * figure["hours_per_day"] * 3600 * 730 / 24
    assert plan["volume"]["requests_per_month"] == pytest.approx(requests, 1e-6)
    priced = [option for option in plan["options"] if option["usd_per_month"] is not None]
    assert priced
    for option in priced:
        for item in option["items"]:
            assert item["usd"] == round(math.prod(factor["value"] for factor in item["factors"]), 2)
        assert option["usd_per_month"] == round(sum(item["usd"] for item in option["items"]), 2)
        assert option["usd_per_thousand_requests"] == pytest.approx(
            1000 * option["usd_per_month"] / requests, 1e-3
        )
        for pool in option["pools"]:
            usable = pool["capacity_requests_per_second"] * pool["target_utilization"]
            assert pool["replicas"] == math.ceil(pool["peak_requests_per_second"] / usable) + pool["spares"]
            (bill,) = (item for item in option["items"] if item["name"] == pool["machine"])
            assert (bill["factors"][0]["value"], bill["factors"][2]["value"]) == (
                pool["replicas"],
                pool["usd_per_hour"],
            )
    tokens = [
        f["value"] for i in plan["option"]["api"]["items"] for f in i["factors"] if "tokens" in f["unit"]
    ]
    by_route = [r["requests_per_month"] * (r["input_tokens"] + r["output_tokens"]) for r in plan["routes"]]
    assert sum(tokens) == pytest.approx(sum(by_route) / 1e6, 1e-6)
    assert sum(by_route) == pytest.approx(requests * (figure["input_tokens"] + figure["output_tokens"]), 1e-4)


def totals_from_text(text):
    """Work each option's total out again from nothing but the printed figures."""

    def numbers(words):
        return [float(found.replace(",", "")) for found in re.findall(_NUMBER, words)]

    arithmetic = text.partition("The arithmetic, for a month\n")[2].partition("What it rests on")[0]
    month, *blocks = arithmetic.strip().split("\n\n")
    daily, a_day, a_month, monthly = numbers(month)
    assert daily / a_day * a_month == pytest.approx(monthly)
    totals = {}
    for block in blocks:
        title, *lines = block.splitlines()
        if " $" not in title:
            continue  # The table of routes.
        name, _, printed = title.rpartition(" $")
        total, capacity, replicas = 0, None, []
        for label, _, sum_ in (line.strip().rpartition(": ") for line in lines):
            if label.startswith("One "):
                _, read, read_speed, written, write_speed, capacity = numbers(sum_)
                assert capacity == pytest.approx(1 / (read / read_speed + written / write_speed), 1e-3)
            elif label == "Replicas":
                peak, each, percent, spares, count = numbers(sum_)
                assert (each, count) == (capacity, math.ceil(peak / (each * percent / 100)) + spares)
                replicas.append(count)
            elif " = $" in sum_:
                *factors, usd = numbers(sum_)
                assert round(math.prod(factors), 2) == usd
                assert "replicas" not in sum_ or factors[0] == replicas.pop(0)
                total += usd
        assert [round(total, 2)] == numbers(printed)
        totals[TITLES[name]] = round(total, 2)
    return totals


def check_sums(cli, *words):
    """Return the plan, once every total has been recomputed from the JSON and from the text."""
    plan = planned(cli, *words)
    check_json(plan)
    totals = {
        one["name"]: one["usd_per_month"] for one in plan["options"] if one["usd_per_month"] is not None
    }
    assert totals_from_text(cli("plan", *arguments(words)).out) == totals
    return plan
