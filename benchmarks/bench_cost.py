"""What pricing adds to the agent: the same lines with no price, at list prices, and on hardware."""

from pathlib import Path

from benchmarks.bench_agent import REQUESTS
from benchmarks.harness import measure_agent, write_plain_log
from benchmarks.whole import OBJECTIVES

MAX_ADDED_MIB = 8

COSTS = {
    "no prices": "",
    "three vendors' list prices": """
cost:
  prices:
    - {match: {model: llama-8b}, provider: anthropic, model: claude-sonnet-4-5}
    - {match: {model: qwen-7b}, provider: deepseek, model: deepseek-chat}
    - {provider: openai, model: gpt-4o-mini}
""",
    "hardware": "cost: {hardware: [{name: l4, usd_per_hour: 0.9}]}",
}


def run(folder: Path) -> bool:
    data = folder / "requests.jsonl"
    write_plain_log(data, REQUESTS)
    peaks = []
    for number, (name, section) in enumerate(COSTS.items()):
        cost = measure_agent(folder / f"agent{number}", data, REQUESTS, OBJECTIVES + section)
        peaks.append(cost.peak_bytes / 2**20)
        print(
            f"{name:<28}{cost.per_cpu_second:>10,.0f} requests per CPU second{peaks[-1]:>7.0f} MiB",
            flush=True,
        )
    added = max(peaks) - peaks[0]
    print(f"Pricing adds {added:.1f} MiB at the peak, and may add {MAX_ADDED_MIB}.")
    return added <= MAX_ADDED_MIB
