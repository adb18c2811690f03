"""How parts join the agent."""

from inferslo.agent import protocols

EVERYTHING = """
cost: {hardware: [{name: gpu, usd_per_hour: 2}]}
spend: [{name: tokens, limit: 1M tokens, period: month}]
notifiers: [{kind: sentry, dsn: {env: DSN}}]
traces: {endpoint: "http://127.0.0.1:1"}
servers: [{url: "http://127.0.0.1:1"}]
probes: [{url: "http://127.0.0.1:1", model: m}]
"""


def test_a_part_with_one_method_of_a_protocol_is_called_through_it(stepped, monkeypatch):
    """A part with `conditions` that forgot to name AlertSource would never alert."""
    monkeypatch.setenv("DSN", "http://key@127.0.0.1:1/1")
    parts = stepped(EVERYTHING).engine.parts.all
    kinds = [one for one in vars(protocols).values() if getattr(one, "_is_runtime_protocol", False)]
    assert protocols.AlertSource in kinds
    for kind in kinds:
        methods = [name for name in vars(kind) if not name.startswith("_")]
        having = [part for part in parts if any(hasattr(part, name) for name in methods)]
        assert having
        assert [part for part in having if kind not in type(part).__mro__] == []
