"""The agent as a process, with every machine source on, as Prometheus's linter sees it."""

import os

import psutil

from inferslo.catalogue import gpu, topics
from tests.support.agent import running_agent
from tests.support.machine import FakeDriver
from tests.support.processes import eventually
from tests.support.prometheus import promtool


def test_every_gpu_metric_is_served_as_catalogued_and_promtool_finds_nothing(tmp_path):
    driver = FakeDriver(tmp_path / "driver", count=2)
    (tmp_path / "pid").write_text(str(os.getpid()))
    (config := tmp_path / "c.yaml").write_text("telemetry: {interval: 1s, host: {pid_file: pid}}")
    environment = os.environ | driver.environment
    with running_agent(tmp_path, tmp_path / "requests.log", "--config", config, env=environment) as agent:
        eventually(lambda: agent.metrics().sum(gpu.UP.name) == 2, "the GPUs")
        pages = [agent.metrics()]
        driver.set(mig=1)
        driver.raise_xids(79)
        eventually(lambda: agent.alerts(kind="gpu_fault"), "the page")
        eventually(lambda: agent.metrics().sum(gpu.MIG_INFO.name), "the MIG instances")
        pages.append(agent.metrics())
        (child,) = psutil.Process(agent.process.pid).children()
        assert "from nvml" not in (tmp_path / "agent.log").read_text()
        driver.set(hang=0b10)
        pages.append(eventually(lambda: (page := agent.metrics()).sum(gpu.HUNG.name) and page, "the hang"))
        children = [child, *psutil.Process(agent.process.pid).children()]

    assert not any(one.is_running() for one in children)
    served = {sample.name: set(sample.labels) for page in pages for sample in page.samples}
    assert {spec.name for spec in topics()[gpu.__doc__]} <= served.keys()
    for spec in (spec for specs in topics().values() for spec in specs):
        if spec.name.startswith(("inferslo_gpu", "inferslo_host", "inferslo_telemetry")):
            assert served.get(spec.name, set(spec.labels)) == set(spec.labels)
    for page in pages:
        promtool("check", "metrics", input=page.text)
