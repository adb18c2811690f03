"""Lines from a real llama-server on one CPU core: a calm minute, then 1.5 times its capacity."""

from pathlib import Path

CONFIG = """
objectives:
  - {name: availability, kind: availability, target: 99.5%}
  - {name: latency, kind: latency, target: 95%, limits: {latency: 4.2s}}
"""


def test_a_full_batch_and_timeouts_on_our_own_server_are_queueing_and_nothing_else(cli):
    Path("slo.yaml").write_text(CONFIG)
    log = Path(__file__).with_name("llama_overload.csv")
    advice = cli("backtest", log, "--config", "slo.yaml", "--format", "json").json()["advice"]
    assert {each["cause"] for each in advice} == {"queueing"}
