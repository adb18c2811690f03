import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from inferslo.collector.telemetry.dcgm import Dcgm
from inferslo.collector.telemetry.endpoint import MAX_BYTES, Endpoint, Scraped
from inferslo.collector.telemetry.source import TelemetryError
from inferslo.config.secrets import Secret
from tests.support.machine import http_reply, raw_server, values
from tests.support.processes import free_port

MIB = 2**20


def test_only_the_named_metrics_with_finite_values_are_read():
    page = (
        '\ufeffa:queue{model="x \\"y\\" }"} 3 1700000000000\r\n# HELP a:queue Words.\r\n'
        'a:queue_bucket{le="1"} 9\nother{garbled\nplain 1e3\nplain{nan="yes"} NaN'
    )
    with raw_server(http_reply(page)) as server:
        found = Endpoint(server.url, ["a:queue", "plain"]).read()

    assert found == [Scraped("a:queue", {"model": 'x "y" }'}, 3), Scraped("plain", {}, 1000)]
    assert server.requests[0].startswith("GET /metrics ")


def test_a_chunked_page_is_read():
    reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\na 1\r\n2\r\n2\n\r\n0\r\n\r\n"
    with raw_server(reply) as server:
        assert Endpoint(server.url, ["a"]).read() == [Scraped("a", {}, 12)]


def trickle(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    while True:
        connection.sendall(b"z")
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (http_reply("<html>a private page</html>"), "not in Prometheus's text format"),
        (http_reply(bytes(range(128, 256))), "not in Prometheus's text format"),
        (http_reply('a{x="private} 1'), "garbled line"),
        (http_reply("a private"), "garbled line"),
        (http_reply("a 12345")[:-2], "cut short"),
        (b"private, and not HTTP\r\n\r\n", "not HTTP"),
        (b"", "closed without a reply"),
        (http_reply("private", 302, "Location: /elsewhere\r\n"), "redirects are not followed"),
        (http_reply("private", 401), "401; check the token"),
        (http_reply("#" * (MAX_BYTES + 1)), "over 8 MiB"),
        (http_reply("a 1\n" * 5001), "over 5,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_explained_without_quoting_it(reply, words):
    with raw_server(reply) as server, pytest.raises(TelemetryError, match=words) as raised:
        Endpoint(server.url, ["a"], timeout_seconds=60).read()
    assert "private" not in str(raised.value)
    assert len(server.requests) == 1


def test_a_trickle_cannot_outlast_the_deadline():
    with raw_server(trickle) as server, pytest.raises(TelemetryError, match=r"within 0\.2 s"):
        Endpoint(server.url, ["a"], timeout_seconds=0.2).read()


def test_a_refused_connection_and_a_wrong_scheme_are_told_apart():
    with pytest.raises(TelemetryError, match=r"the connection failed \(refused"):
        Endpoint(f"http://127.0.0.1:{free_port()}", ["a"]).read()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        reading = pool.submit(Endpoint(f"https://127.0.0.1:{listener.getsockname()[1]}", ["a"]).read)
        with listener.accept()[0] as connection, pytest.raises(TelemetryError, match="TLS failed"):
            connection.sendall(http_reply("a 1"))
            reading.result()


def test_credentials_go_to_the_server_alone(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with raw_server(http_reply("a 1")) as server:
        bearer = Endpoint(server.url, ["a"], token=Secret(env="METRICS_TOKEN"))
        with pytest.raises(TelemetryError, match="METRICS_TOKEN is empty or unset"):
            bearer.read()
        monkeypatch.setenv("METRICS_TOKEN", "secret")
        bearer.read()
        basic = Endpoint(server.url.replace("//", "//me:secret@") + "/m?key=secret", ["a"])
        basic.read()

    assert "Authorization: Bearer secret\r\n" in server.requests[0]
    assert "Authorization: Basic bWU6c2VjcmV0\r\n" in server.requests[1]
    assert basic.address == server.url.removeprefix("http://") + "/m"


def dcgm_page(labels='gpu="0",UUID="GPU-a",modelName="NVIDIA L40S"', **fields):
    return "".join(f"DCGM_FI_DEV_{name}{{{labels}}} {value}\n" for name, value in fields.items())


def test_dcgm_gives_the_same_figures_once_for_a_gpu_that_pods_share():
    fields = {"GPU_UTIL": 50, "FB_USED": 600, "FB_FREE": 300, "FB_RESERVED": 100, "SM_CLOCK": 2520}
    fields |= {"TOTAL_ENERGY_CONSUMPTION": 7000, "ECC_DBE_VOL_TOTAL": 2, "POWER_USAGE": 2.0**47}
    shared = [f'gpu="0",UUID="GPU-a",modelName="NVIDIA L40S",pod="{pod}"' for pod in "xy"]
    with raw_server(http_reply("".join(dcgm_page(labels, **fields) for labels in shared))) as server:
        samples = Dcgm(server.url, 10).read(0)

    assert len(samples) == len(values(samples))
    assert values(samples) == {
        "gpu_info GPU-a 0 NVIDIA L40S ": 1,
        "gpu_up GPU-a": 1,
        "gpu_utilization_ratio GPU-a": 0.5,
        "gpu_memory_used_bytes GPU-a": 600 * MIB,
        "gpu_memory_total_bytes GPU-a": 1000 * MIB,
        "gpu_memory_pressure_ratio GPU-a": 0.7,
        "gpu_clock_hertz GPU-a sm": 2.52e9,
        "gpu_energy_joules_total GPU-a": 7,
        "gpu_ecc_errors_total GPU-a uncorrected": 2,
    }


def test_dcgm_gives_mig_instances_their_own_memory():
    labels = 'gpu="0",UUID="GPU-a",GPU_I_PROFILE="1g.10gb",GPU_I_ID="{}"'
    page = "".join(dcgm_page(labels.format(n), FB_USED=n, FB_FREE=10 - n, GPU_TEMP=40) for n in (7, 9))
    with raw_server(http_reply(page)) as server:
        read = values(Dcgm(server.url, 10).read(0))

    assert read["gpu_mig_memory_pressure_ratio GPU-a 9"] == 0.9
    assert read["gpu_mig_info GPU-a 7 1g.10gb"] == 1
    assert read["gpu_temperature_celsius GPU-a"] == 40
    assert "gpu_memory_used_bytes GPU-a" not in read


def test_the_xid_that_dcgm_keeps_showing_is_one_event_and_an_old_one_is_none():
    with raw_server(b"") as server:
        source = Dcgm(server.url, 10)
        for now, xid in enumerate([48, 48, 79, 79, 0, 79, 79]):
            server.reply = http_reply(dcgm_page(XID_ERRORS=xid))
            read = values(source.read(now))

    assert {name: value for name, value in read.items() if "xid" in name} == {
        "gpu_xid_errors_total GPU-a 79": 2,
        "gpu_xid_last_seen_timestamp_seconds GPU-a 79": 5,
    }


def test_another_programs_metrics_are_not_taken_for_a_machine_without_gpus():
    with raw_server(http_reply("node_load1 3\n")) as server, pytest.raises(TelemetryError, match="no GPU"):
        Dcgm(server.url, 10).read(0)
