import pytest

from inferslo.advice.policy import ACTIONS, Rule
from inferslo.config.load import load
from inferslo.errors import UsageError


@pytest.fixture
def policy(tmp_path):
    def read(text):
        path = tmp_path / "inferslo.yaml"
        path.write_text(text)
        return load(path).advice.policy()

    return read


def test_unconfigured_every_action_is_allowed_everywhere(policy):
    assert policy("service: chat").rules == tuple(Rule(action=action) for action in ACTIONS)


@pytest.mark.parametrize("text", ["advice: off", "advice: {enabled: false}"])
def test_it_can_be_switched_off(policy, text):
    assert not policy(text).enabled


def test_only_the_listed_actions_are_allowed_each_where_it_matches(policy):
    rules = policy("""
advice:
  actions:
    - limit_concurrency
    - {action: queue_noncritical, priorities: 3, match: {route: [/a, /b], tenant: acme}}
""").rules
    assert [(rule.action, dict(rule.scope), rule.parameters) for rule in rules] == [
        ("limit_concurrency", {}, {}),
        *(
            ("queue_noncritical", {"route": route, "tenant": "acme"}, {"priorities": ["3"]})
            for route in ("/a", "/b")
        ),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("failover", "did you mean fail_over"),
        ("{action: fail_over, fallback: 'http://cpu:8080'}", "a fallback is a name"),
        ("{action: fail_over, max_concurrency: 3}", "it takes fallback and model"),
        ("{action: fail_over, causes: hang}", "did you mean hung"),
        ("{action: fail_over, match: {rout: /a}}", "did you mean route"),
        ("{action: fail_over, match: {route: '/v1/*'}}", "list each one"),
        ("{action: cap_output_tokens, max_output_tokens: 99, lowest_cap: 9}", "remove one of the two"),
    ],
)
def test_a_mistake_names_its_line_and_its_fix(policy, entry, message):
    with pytest.raises(UsageError, match=f"inferslo.yaml:3.*{message}"):
        policy(f"advice:\n  actions:\n    - {entry}\n")
