import pytest

from inferslo.config.load import load
from inferslo.errors import UsageError

URL = "http://localhost:8000"


@pytest.fixture
def loaded(tmp_path):
    def load_text(text):
        (tmp_path / "inferslo.yaml").write_text(text.replace("URL", URL))
        return load(tmp_path / "inferslo.yaml")

    return load_text


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ("URL", "openai"),
        ("URL/v1/", "openai"),
        ("{url: URL/gateway, model: m}", "openai"),
        ("{url: URL/v1/messages, model: m}", "anthropic"),
        ("URL/health", "http"),
        ("{url: URL, kind: http}", "http"),
    ],
)
def test_the_kind_is_told_from_the_url(loaded, entry, kind):
    assert loaded(f"probes:\n  - {entry}").probes[0].kind == kind


def test_probes_get_an_objective_unless_one_is_written(loaded):
    own = "objectives: [{name: mine, kind: availability, target: 99%, traffic: probes}]"
    names = [[one.name for one in loaded(f"probes: [URL]\n{more}").objectives] for more in ("", own)]
    assert names == [["availability", "latency", "probes"], ["mine"]]


def test_a_probe_finds_its_server_and_its_name_holds_no_password(loaded):
    config = loaded("servers: [http://127.0.0.1:8000/metrics]\nprobes: ['http://me:pw@localhost:8000/v1']")
    assert config.probes[0].answered_by(config.servers) is config.servers[0]
    assert config.probes[0].label == "localhost:8000"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("probes: [{model: m}]", "url is missing"),
        ("servers: [localhost:8000]", "starts with http://"),
        ("servers: [URL, URL/metrics]", "give each its own `name`"),
        ("servers: [{url: URL, kind: vlm}]", "did you mean vllm"),
        ("servers: [{url: URL, hung_after: 60}]", "has no unit"),
        ("probes: [{url: URL, interval: 0s}]", "1s or more"),
        ("probes: [{url: URL, timeout: 0s}]", "such as 5s"),
        ("probes: [{url: URL, key: sk-1}]", "secrets stay out"),
        ("probes: [{url: URL, headers: {Authorization: sk-1}}]", "secrets stay out"),
        ("probes: [{url: URL/v1/messages}]", "needs a model"),
        ("probes: [{url: URL/health, prompt: hi}]", "an http probe has no prompt"),
        ("probes: [{url: URL, body: '[1]'}]", "not a JSON object"),
        ("probes: [{url: URL, server: a}]", "add it to `servers:`"),
        ("probes: [URL]\nobjectives: [{name: probes, kind: availability, target: 99%}]", "traffic: probes"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_fix(loaded, text, message):
    with pytest.raises(UsageError, match=message) as raised:
        loaded(text)
    assert "inferslo.yaml:1" in str(raised.value)
    assert "sk-1" not in str(raised.value)
