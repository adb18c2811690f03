"""TLS and tokens between a real agent and our own clients."""

import os
import ssl
import time

import grpc
import httpx
import pytest

from inferslo.errors import UsageError
from inferslo.instrument import AdviceClient, flush, measure, safety
from tests.support.agent import INFERSLO
from tests.support.certificates import issue, openssl
from tests.support.otlp import PROTOBUF, body, export_over_grpc, vllm_span
from tests.support.processes import eventually, free_port, running


def test_our_clients_reach_a_guarded_agent_through_a_renewal(tmp_path, cli, monkeypatch, caplog):
    address, grpc_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
    url, authority, config = f"https://{address}", tmp_path / "ca.crt", tmp_path / "inferslo.yaml"
    config.write_text(f"otlp: {{grpc_listen: '{grpc_address}'}}\naccess: {{{issue(tmp_path)}}}")
    (tmp_path / "token").write_text("writer\n")
    environment = os.environ | {
        "INFERSLO_TOKEN_FILE": str(tmp_path / "token"),
        "INFERSLO_READ_TOKEN": "reader",
    }
    monkeypatch.setattr(safety, "_QUIET_SECONDS", 0)

    def report(trusted=None):
        trust = ssl.create_default_context(cadata=trusted or authority.read_text())
        return httpx.get(f"{url}/v1/report", verify=trust, auth=("", "reader")).json()

    def export():
        with grpc.secure_channel(
            grpc_address, grpc.ssl_channel_credentials(authority.read_bytes())
        ) as channel:
            return export_over_grpc(channel, body([vllm_span(end=time.time())], PROTOBUF), "writer")

    command = [*INFERSLO, "run", "--config", config, "--listen", address]
    with running(command, tmp_path / "agent.log", env=environment):
        eventually(report, "the agent")
        assert "--ca-file" in cli("advice", "--agent", url).err
        assert "https://" in cli("advice", "--agent", f"http://{address}").err
        advice = ("advice", "--agent", url, "--ca-file", authority)
        assert "needs a token; give its own in INFERSLO_TOKEN" in cli(*advice).err
        assert cli(*advice, "--token-file", "token", "--force", "disable_streaming").code == 0

        # The line waits through both faults, and then counts.
        with measure(destination=url):
            pass
        eventually(lambda: "INFERSLO_CA_FILE" in caplog.text, "a word on the certificate")
        monkeypatch.setenv("INFERSLO_CA_FILE", str(authority))
        eventually(lambda: "HTTP 401; set INFERSLO_TOKEN" in caplog.text, "a word on the token")
        monkeypatch.setenv("INFERSLO_READ_TOKEN", "reader")
        client = AdviceClient(url)
        assert client.refresh() and client.get("disable_streaming")
        client.close()
        assert "disable_streaming" in cli("advice", "--agent", url).out
        monkeypatch.setenv("INFERSLO_TOKEN_FILE", str(tmp_path / "token"))
        eventually(lambda: flush(0.2) or report()["requests"], "the line")
        assert (export(), report()["requests"]) == ("OK", 2)

        earlier = authority.read_text()
        (tmp_path / "tls.crt").write_text("half written")
        assert report(earlier)
        issue(tmp_path)
        assert (export(), report()["requests"]) == ("OK", 3)
    log = (tmp_path / "agent.log").read_text()
    assert f"is at {url}" in log and "The earlier certificate stays in use" in log
    assert "Traceback" not in log


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        ("gone.crt", "tls.key", "access.tls.certificate: cannot read"),
        ("tls.key", "tls.crt", "access.tls.key: .* holds no private key in PEM"),
        ("tls.crt", "ca.key", "is not the key of the first certificate"),
        ("tls.crt", "locked.key", "has a passphrase"),
        ("cut.crt", "tls.key", "cannot be used"),
        ("tls.crt", "'-----BEGIN PRIVATE KEY----- abc'", "^access.tls.key is not a path"),
    ],
)
def test_unusable_files_are_named_with_the_fix(stepped, tmp_path, certificate, key, words):
    issue(tmp_path)
    openssl(tmp_path, "pkey", "-in", "tls.key", "-aes128", "-passout", "pass:word", "-out", "locked.key")
    (tmp_path / "cut.crt").write_text((tmp_path / "tls.crt").read_text()[:200])
    with pytest.raises(UsageError, match=words):
        stepped(f"access: {{tls: {{certificate: {certificate}, key: {key}}}}}")
