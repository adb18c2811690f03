"""Who may write and read. An agent that names another address is called in-process and binds nothing."""

import asyncio

import grpc
import pytest
from fastapi import APIRouter
from google.rpc.status_pb2 import Status

from inferslo.agent.http.access import gate_of, warnings
from inferslo.agent.http.app import build_app
from inferslo.agent.http.otlp import OtlpReceiver
from inferslo.collector.otlp.spans import RefusedError
from inferslo.config.load import load
from inferslo.errors import UsageError
from tests.support.otlp import PROTOBUF, body, export_over_grpc, post, vllm_span
from tests.support.processes import free_port
from tests.support.traffic import line

ELSEWHERE = "listen: 0.0.0.0:9821\n"
WRITES = {
    "/v1/requests": line(),
    "/v1/traces": "{}",
    "/v1/webhook": '{"alerts": []}',
    "/v1/advice/force": '{"action": "disable_streaming", "duration": "1m"}',
    "/v1/advice/veto": '{"duration": "1m"}',
    "/v1/advice/release": "{}",
}
READS = ("/", "/metrics", "/v1/report", "/v1/alerts", "/v1/advice", "/runbooks/burn", "/openapi.json")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def writes(agent, headers=(), **options):
    headers = {"Content-Type": "application/json", **dict(headers)}
    return [agent.http.post(path, content=text, headers=headers, **options) for path, text in WRITES.items()]


def statuses(replies):
    return {reply.status_code for reply in replies}


def reads(agent, **options):
    return statuses(agent.http.get(path, **options) for path in READS)


def refusals(agent, reason):
    return agent.metrics().sum("inferslo_refusals_total", reason=reason)


@pytest.mark.parametrize("listen", ["127.0.0.1:9821", ":9821", "localhost:1", "[::1]:9821", "127.8.0.1:80"])
def test_loopback_needs_no_token(stepped, listen):
    agent = stepped(f"listen: '{listen}'")
    assert statuses(writes(agent)) == statuses(writes(agent, bearer("any"))) == {200}
    assert not list(warnings(agent.engine.config))


@pytest.mark.parametrize("listen", ["0.0.0.0:9821", "[::]:9821", "192.0.2.7:9821", "localhost.example:9821"])
def test_elsewhere_without_a_token_it_serves_only_the_probes_and_names_the_setting(stepped, listen):
    agent = stepped(f"listen: '{listen}'")
    agent.step()
    replies = writes(agent) + writes(agent, bearer("")) + [agent.http.get(path) for path in READS]
    assert statuses(replies) == {403}
    assert all("access.token" in reply.text and "INFERSLO_TOKEN" in reply.text for reply in replies)
    assert "access.open_reads" in replies[-1].text
    assert statuses([agent.get("/healthz"), agent.get("/readyz")]) == {200}
    assert [listen in warning for warning in warnings(agent.engine.config)] == [True, True]

    agent.reload(f"listen: '{listen}'\naccess: {{open_reads: true}}")
    assert reads(agent) == {200}
    refused = writes(agent)
    assert (agent.report()["requests"], refusals(agent, "token_not_configured")) == (0, len(refused))


@pytest.mark.parametrize("listen", ["", ELSEWHERE])
def test_a_token_guards_every_read_until_reads_are_opened(stepped, monkeypatch, listen):
    monkeypatch.setenv("INFERSLO_TOKEN", "sesame")
    agent = stepped(listen)
    agent.append(line(tenant="acme-bank", cost_usd=12.5))
    agent.step()
    paths = agent.http.get("/openapi.json", headers=bearer("sesame")).json()["paths"]
    readable = [path for path, methods in paths.items() if "get" in methods]
    for method in ("GET", "HEAD"):
        unguarded = {path for path in readable if agent.http.request(method, path).status_code != 401}
        assert unguarded == {"/healthz", "/readyz"}
    assert reads(agent) == reads(agent, headers=bearer("wrong")) == {401}
    assert reads(agent, headers=bearer("sesame")) == reads(agent, auth=("anyone", "sesame")) == {200}

    agent.reload(listen + "access: {open_reads: true}")
    assert "acme-bank" in agent.get("/v1/report").text
    assert (reads(agent), statuses(writes(agent))) == ({200}, {401})


@pytest.mark.parametrize("listen", ["", ELSEWHERE])
def test_a_token_guards_every_write_wherever_it_listens(stepped, monkeypatch, listen):
    monkeypatch.setenv("INFERSLO_TOKEN", "sesame")
    agent = stepped(listen + "access: {open_reads: true}")
    paths = agent.get("/openapi.json").json()["paths"]
    assert {path for path, methods in paths.items() if set(methods) != {"get"}} == set(WRITES)
    refused = writes(agent) + writes(agent, auth=("me", "sesame"))
    for wrong in ("sesam", "sesame2", "SESAME"):
        refused += writes(agent, bearer(wrong))
    refused += writes(agent, {"Authorization": "Bearer sésame".encode()})
    assert statuses(refused) == {401}
    assert {reply.headers["www-authenticate"] for reply in refused} == {'Bearer realm="inferslo"'}
    assert (refusals(agent, "no_token"), refusals(agent, "wrong_token")) == (12, 24)
    assert (agent.report()["requests"], agent.get("/v1/advice").json()["overrides"]) == (0, [])
    assert statuses(writes(agent, {"Authorization": "bearer  sesame "})) == {200}


def test_a_route_added_later_is_guarded_before_its_body_is_read(stepped):
    class Later:
        def routes(self):
            router = APIRouter()
            router.api_route("/later", methods=["PUT", "PATCH", "DELETE"])(lambda: pytest.fail("reached"))
            return router

    async def receive():
        pytest.fail("the body was read")

    async def send(message):
        sent.append(message.get("status"))

    agent, sent = stepped(ELSEWHERE), []
    agent.add(Later())
    engine = agent.engine
    for method, path in (
        ("PUT", "/later"),
        ("PATCH", "/later"),
        ("DELETE", "/healthz"),
        ("POST", "/v1/traces"),
    ):
        scope = {"type": "http", "method": method, "path": path, "headers": []}
        asyncio.run(build_app(engine)(scope, receive, send))
    assert sent == [403, None] * 4


def test_a_refused_export_gets_a_status_in_its_own_encoding(stepped):
    agent = stepped(ELSEWHERE)
    assert (
        post(agent, b"{}").json()["code"] == Status.FromString(post(agent, b"", PROTOBUF).content).code == 7
    )


def test_a_read_token_leaves_only_the_probes_open_and_cannot_write(stepped, monkeypatch):
    monkeypatch.setenv("W", "writer")
    monkeypatch.setenv("R", "reader")
    agent = stepped("access: {token: {env: W}, read_token: {env: R}}")
    agent.step()
    assert reads(agent) == reads(agent, auth=("reader", "")) == {401}
    assert reads(agent, headers={"Authorization": "Basic ***"}) == {401}
    assert agent.http.get("/").headers["www-authenticate"].startswith("Basic ")
    assert statuses([agent.get("/healthz"), agent.get("/readyz")]) == {200}
    for token in ("reader", "writer"):
        assert reads(agent, headers=bearer(token)) == reads(agent, auth=("anyone", token)) == {200}
    assert statuses(writes(agent, bearer("reader"))) == {401}

    agent.restart("access: {read_token: {env: R}}")
    assert statuses(writes(agent) + writes(agent, bearer("reader"))) == {403}


def test_tokens_are_replaced_without_a_restart_and_a_lost_one_lets_nobody_in(stepped, tmp_path, caplog):
    def takes(token):
        return agent.http.post("/v1/advice/release", headers=bearer(token)).status_code

    new, old = tmp_path / "new", tmp_path / "old"
    new.write_text("one\n")
    agent = stepped("access: {token: [{file: new}, {file: old}]}")
    new.rename(old)
    new.write_bytes(b"\xef\xbb\xbftwo\r\n")
    assert (takes("one"), takes("two")) == (200, 200)
    old.unlink()
    assert (takes("one"), takes("two")) == (401, 200)
    new.write_text("")
    assert (takes("two"), takes("two"), takes("")) == (503, 503, 401)
    assert reads(agent, headers=bearer("two")) == {503}
    assert caplog.text.count("new is empty or unset") == 1
    new.write_text("three")
    assert takes("three") == 200


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("access: {token: {env: UNSET}}", "access.token: the environment variable UNSET is empty"),
        ("access: {read_token: {file: gone}}", "access.read_token: cannot read the secret in"),
        ("access: {token: hunter2}", "secrets stay out of this file"),
        ("access: {token: []}", "is empty"),
        ("access: {read_token: {env: R}, open_reads: true}", "would guard nothing"),
        ("access: {hosts: 'https://slo.example'}", "without a scheme or port"),
        ("access: {tokn: {env: A}}", "did you mean token"),
        ("alerting: {external_url: 'https://me:hunter2@slo.example'}", "external_url: this link is shown"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_start(stepped, config, words):
    with pytest.raises(UsageError, match=words) as error:
        stepped(config)
    assert "hunter2" not in str(error.value)


def test_an_unreadable_token_file_is_a_warning_when_checking_and_an_error_when_starting(stepped, monkeypatch):
    monkeypatch.setenv("INFERSLO_TOKEN_FILE", "gone")
    assert "will not start" in next(warnings(load(None)))
    with pytest.raises(UsageError, match="INFERSLO_TOKEN_FILE: cannot read"):
        stepped()


def test_grpc_needs_the_token_too(stepped, monkeypatch):
    monkeypatch.setenv("INFERSLO_TOKEN", "sesame")
    address = f"127.0.0.1:{free_port()}"
    agent = stepped(f"otlp: {{grpc_listen: '{address}'}}")
    receiver, export = agent.feature(OtlpReceiver), body([vllm_span()], PROTOBUF)
    agent.http.headers.update(bearer("sesame"))
    receiver.start()
    try:
        with grpc.insecure_channel(address) as channel:
            codes = [export_over_grpc(channel, export, token) for token in (None, "wrong")]
            assert (codes, agent.report()["requests"]) == (["UNAUTHENTICATED"] * 2, 0)
            assert (export_over_grpc(channel, export, "sesame"), agent.report()["requests"]) == ("OK", 1)
    finally:
        receiver.stop()
    assert (refusals(agent, "no_token"), refusals(agent, "wrong_token")) == (1, 1)


def test_grpc_is_judged_by_its_own_address(stepped):
    agent = stepped("otlp: {grpc_listen: '0.0.0.0:4317'}")
    with pytest.raises(RefusedError, match=r"set access\.token") as refusal:
        gate_of(agent.engine).admit_grpc("")
    assert (refusal.value.grpc_code, statuses(writes(agent))) == (7, {200})
    agent.restart(ELSEWHERE + "otlp: {grpc_listen: ':4317'}")
    gate_of(agent.engine).admit_grpc("")


@pytest.mark.parametrize("headers", [{"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}])
def test_a_browsers_post_is_refused(stepped, headers):
    agent = stepped()
    assert (statuses(writes(agent, headers)), refusals(agent, "web_page")) == ({403}, len(WRITES))
    assert reads(agent, headers=headers) == {200}


def test_only_a_public_name_that_is_not_the_agents_is_refused(stepped, monkeypatch):
    def status(host, **headers):
        return agent.http.get("/v1/alerts", headers={"Host": host, **headers}).status_code

    agent = stepped("alerting: {external_url: 'https://SLO.example/a'}\naccess: {hosts: ['*.corp.example']}")
    ours = ("localhost:19821", "127.0.0.1", "[::1]:80", "192.0.2.7:9821", "inferslo:9821", "slo.example.:443")
    assert {status(host) for host in (*ours, "a.corp.example", "host.docker.internal:9821", "")} == {200}
    theirs = (
        "page.example:9821",
        "page.example",
        "localhost.page.example",
        "127.0.0.1.page.example",
        "a.b:x",
    )
    assert {status(host) for host in theirs} == {403}
    proxied = {"X-Forwarded-For": "192.0.2.7"}
    assert (status("proxy.example", **proxied), status("page.example:9821", **proxied)) == (200, 403)
    assert statuses(writes(agent, {"Host": "page.example:9821"})) == {403}
    assert agent.http.get("/healthz", headers={"Host": "page.example"}).status_code == 200

    agent.restart(ELSEWHERE + "access: {open_reads: true}")
    assert status("inferslo.prod.svc:9821") == 200
    monkeypatch.setenv("INFERSLO_TOKEN", "sesame")
    agent.restart("access: {open_reads: true}")
    assert (status("page.example"), status("page.example", **bearer("sesame"))) == (403, 200)
