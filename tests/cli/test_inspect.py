import gzip

import pytest

from inferslo.config.load import load
from tests.support.server_logs import MARKER, SAMPLES, VLLM, cri, lines

ODD = lines(
    {"ts": "2026-03-01 12:00:00", "spent": 1.5, "status": "ok", "model": MARKER, "prompt": MARKER},
    f'{{"prompt": "{MARKER}',
    {"latency": 3},
    {"msg": "started"},
)


@pytest.fixture
def inspect(cli, tmp_path):
    def run(content, *arguments, name="some.log"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("inspect", *arguments, "--", name)

    return run


def test_it_names_the_format_the_wrapper_the_encoding_and_the_mapping(inspect):
    content = gzip.compress(cri(SAMPLES["tgi"].text).decode().encode("utf-16"))
    (log,) = inspect(content, "--format", "json").json()["logs"]
    assert (log["format"], log["wrapper"], log["encoding"][:6]) == ("tgi", "cri", "utf-16")
    assert (log["requests"], log["ignored_lines"], log["rejected_lines"]) == (7, 4, 0)
    assert log["fields"]["latency"] == {"requests": 2, "origins": ["total_time"]}
    assert list(log["missing"]) == ["ttft", "input_tokens", "model"]
    assert "inferslo.instrument" in str(log["blind_spots"])


def test_it_says_why_lines_were_rejected_and_shows_no_content(inspect):
    result = inspect(ODD)
    text = " ".join(result.out.split())
    assert result.code == 0
    assert "some.log: 1 request, 1 line ignored, 2 rejected" in text
    assert "invalid_json 1 line, from line 2" in text
    assert "--field latency_s=latency" in text
    assert "unused keys prompt, spent" in text
    assert "its latency limit is skipped for 1 successful request" in text
    assert "# timezone:" in text
    assert MARKER not in result.out + result.err


def test_it_says_what_the_configured_objectives_would_lack(inspect, tmp_path):
    objective = "{name: fast, kind: goodput, target: 99%, limits: {ttft: 1s}, group_by: [tenant]}"
    (tmp_path / "c.yaml").write_text(f"objectives: [{objective}]")
    (log,) = inspect(lines({"latency_ms": 5}), "--config", "c.yaml", "--format", "json").json()["logs"]
    assert log["objectives"][0]["problems"] == [
        "it can see no failure, since the log has no status",
        "its ttft limit is skipped for 1 successful request",
        "it groups by tenant, which the log lacks",
    ]


@pytest.mark.parametrize("name", SAMPLES)
def test_its_configuration_reads_the_log_and_measures_every_objective(name, inspect, cli, tmp_path):
    configuration = inspect(SAMPLES[name].text, "--format", "yaml").out
    assert inspect(SAMPLES[name].text).out.endswith(configuration)
    (tmp_path / "c.yaml").write_text(configuration)
    report = cli("report", "--config", "c.yaml", "--format", "json").json()
    assert report["requests"] == len(SAMPLES[name].outcomes.split())
    assert len(report["objectives"]) >= (1 if name in ("uvicorn", "vllm", "kserve") else 2)
    assert all(objective["total"] for objective in report["objectives"])


@pytest.mark.parametrize("text", ["a: b #c", "[red]'x\"", "*x & {y}", "no", "é\n\x1b[0m", "long " * 40 + "x"])
def test_users_text_survives_in_its_configuration(text, inspect, tmp_path):
    result = inspect(lines({text: 1.5}), "--field", f"latency_s={text}", "--format", "yaml", name=text)
    (tmp_path / "c.yaml").write_text(result.out)
    (source,) = load(tmp_path / "c.yaml").sources
    assert (source.path, source.fields) == (str(tmp_path / text), {"latency_s": text})
    assert "\x1b" not in inspect(lines({text: 1.5}), "--field", f"latency_s={text}", name=text).out


def test_a_sources_own_settings_are_kept(inspect, tmp_path):
    settings = r"pattern: '(?P<status>\d+)', statuses: {429: invalid}, labels: {stream: true}, timezone: UTC"
    (tmp_path / "old.yaml").write_text(f"sources: [{{path: some.log, {settings}}}]")
    (tmp_path / "new.yaml").write_text(inspect("code 429\n", "-c", "old.yaml", "--format", "yaml").out)
    assert load(tmp_path / "new.yaml").sources == load(tmp_path / "old.yaml").sources


@pytest.mark.parametrize(
    ("content", "words"),
    [("", "the log is empty"), (b"\xff\x00\x89" * 99, "not recognised"), (VLLM.splitlines()[0], "sources:")],
)
def test_a_log_without_requests_is_explained(content, words, inspect, tmp_path):
    result = inspect(content)
    assert (result.code, words in result.out) == (0, True)
    (tmp_path / "c.yaml").write_text(inspect(content, "--format", "yaml").out)
    assert load(tmp_path / "c.yaml").objectives


def test_a_missing_log_is_an_error(cli):
    result = cli("inspect", "absent.log")
    assert (result.code, "no such file" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("row", "setting"), [("01/02/2026 12:00,5", "date_order"), ('2026-03-01T12:00Z,"1,234"', "decimal_mark")]
)
def test_its_configuration_offers_the_setting_that_an_ambiguous_value_needs(inspect, tmp_path, row, setting):
    content = f"ts,latency_ms\n{row}\n"
    offered = inspect(content, "--format", "yaml").out
    assert "fields:" not in offered
    (tmp_path / "c.yaml").write_text(offered.replace(f"# {setting}:", f"{setting}:"))
    assert inspect(content, "--config", "c.yaml", "--format", "json").json()["logs"][0]["requests"] == 1


def test_its_times_are_named_as_in_a_report(inspect, cli):
    text = lines(*({"ts": f"2026-03-01T1{hour}:00:00Z", "status": "ok"} for hour in (2, 3)))
    (log,) = inspect(text, "--format", "json").json()["logs"]
    report = cli("report", "some.log", "--format", "json").json()
    assert (log["first_request_at"], log["last_request_at"]) == (report["first_request_at"], report["at"])


@pytest.mark.parametrize(
    ("rows", "proposed", "hidden"),
    [
        ([{"latency_ms": 5}], ["latency"], ["failures"]),
        ([{"latency_ms": 5, "status": None}], ["latency"], ["failures"]),
        ([{"status": 200}], ["availability"], ["latency"]),
        ([{"output_tokens": 5}], [], ["latency", "failures"]),
        ([*[{"latency_ms": 5}] * 200, {"latency_ms": 5, "error": "boom"}], ["availability", "latency"], []),
    ],
)
def test_it_proposes_only_objectives_that_the_log_can_fail(inspect, tmp_path, rows, proposed, hidden):
    result = inspect(lines(*rows), "--format", "json").json()
    (tmp_path / "c.yaml").write_text(result["configuration"])
    assert [objective.name for objective in load(tmp_path / "c.yaml").objectives] == proposed
    assert [one["name"] for one in result["logs"][0]["objectives"] if one["measurable"]] == proposed
    assert [spot["hides"] for spot in result["logs"][0]["blind_spots"]] == hidden
