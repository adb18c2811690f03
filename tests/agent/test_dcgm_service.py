"""dcgm-exporter behind a Service that sends each connection to another node."""

import random

import pytest

from tests.support.machine import http_reply, raw_server


class Nodes:
    def __init__(self, stepped):
        self.names, self.xids, self._stepped, self._random = ["a", "b", "c"], {}, stepped, random.Random(0)

    def answer(self, connection):
        node = self._random.choice(self.names)
        labels = f'{{gpu="0",UUID="GPU-{node}",modelName="H100",Hostname="{node}"}}'
        xid = f"DCGM_FI_DEV_XID_ERRORS{labels} {self.xids[node]}\n" if node in self.xids else ""
        connection.sendall(http_reply(f"DCGM_FI_DEV_GPU_UTIL{labels} 50\n{xid}"))

    def start(self, only=""):
        gpu = f"{{dcgm_url: '{self.url}', only: [{only}]}}"
        self.agent = self._stepped(f"advice: off\ntelemetry: {{host: off, gpu: {gpu}}}")

    def read(self, times=12):
        """Return the nodes that are paged for."""
        for _ in range(times):
            self.agent.now += 10
            self.agent.parts.sampler.step()
            self.agent.step(0)
        return sorted(alert["group"]["uuid"][-1] for alert in self.agent.alerts(kind="gpu_fault"))


@pytest.fixture
def nodes(stepped):
    made = Nodes(stepped)
    with raw_server(made.answer) as server:
        made.url = server.url
        yield made


@pytest.mark.parametrize(
    ("node", "only", "paged"),
    [("a", "", ["a"]), ("elsewhere", "GPU-a", ["a"]), ("elsewhere", "", ["a", "b"])],
)
def test_an_xid_pages_for_the_agents_node_or_if_that_is_unknown_for_any(
    nodes, monkeypatch, caplog, node, only, paged
):
    monkeypatch.setenv("NODE_NAME", node)
    nodes.start(only)
    assert nodes.read() == []
    nodes.xids = {"a": 48, "b": 48}
    assert nodes.read() == paged
    assert caplog.text.count("answers for more than one node; set internalTrafficPolicy: Local") == 1


def test_another_nodes_figures_never_stand_in_for_its_own(nodes, monkeypatch):
    monkeypatch.setenv("NODE_NAME", "a")
    nodes.start()
    nodes.read()
    assert [one.labels["uuid"] for one in nodes.agent.metrics().find("inferslo_gpu_up")] == ["GPU-a"]
    nodes.names.remove("a")
    nodes.read(1)
    scraped = nodes.agent.metrics()
    assert (scraped.find("inferslo_gpu_up"), scraped.sum("inferslo_telemetry_up", source="dcgm")) == ([], 0)


def test_an_xid_that_came_while_the_agent_was_down_pages_and_so_does_its_return_after_a_reset(nodes):
    nodes.names, nodes.xids = ["a"], {"a": 48}
    nodes.start()
    assert nodes.read(2) == []
    nodes.xids = {"a": 119}
    nodes.agent.restart()
    assert nodes.read(1) == ["a"]
    nodes.agent.step(3600)
    nodes.xids = {}
    assert nodes.read(14) == []
    nodes.xids = {"a": 119}
    assert nodes.read(1) == ["a"]


def test_a_gpu_that_is_already_off_the_bus_pages(nodes):
    nodes.names, nodes.xids = ["a"], {"a": 79}
    nodes.start()
    assert nodes.read(1) == ["a"]
