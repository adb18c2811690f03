import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from inferslo.collector.telemetry.cgroup import Cgroup
from inferslo.collector.telemetry.host import Host
from inferslo.collector.telemetry.process import ServingProcess
from inferslo.collector.telemetry.source import NothingToReadError, TelemetryError
from tests.support.machine import values, write_tree

PSI = (
    "some avg10=9.00 avg60=2.50 avg300=1.00 total=3000000\nfull avg10=0.00 avg60=1.25 avg300=0.00 total=500\n"
)
V2 = {
    "cgroup.procs": "",
    "cgroup.controllers": "cpu memory",
    "cpu.max": "150000 100000",
    "cpu.stat": "usage_usec 7000000\nnr_periods 100\nnr_throttled 25\nthrottled_usec 2000000",
    "memory.max": "1000",
    "memory.current": "990",
    "memory.stat": "anon 500\ninactive_file 190\nactive_file 300",
    "memory.events": "oom 5\noom_kill 2",
}
V1 = {
    "cpu,cpuacct/docker/a/cpu.cfs_quota_us": "150000",
    "cpu,cpuacct/docker/a/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/docker/a/cpu.stat": "nr_periods 100\nnr_throttled 25\nthrottled_time 2000000000",
    "cpu,cpuacct/docker/a/cpuacct.usage": "7000000000",
    "memory/docker/a/memory.limit_in_bytes": "1000",
    "memory/docker/a/memory.usage_in_bytes": "990",
    "memory/docker/a/memory.stat": "inactive_file 1\ntotal_inactive_file 190\ntotal_active_file 300",
    "memory/docker/a/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2",
}
EXPECTED = {
    "cpu_limit_cores": 1.5,
    "cpu_seconds_total": 7,
    "cpu_periods_total": 100,
    "cpu_throttled_periods_total": 25,
    "cpu_throttled_seconds_total": 2,
    "memory_limit_bytes": 1000,
    "memory_working_set_bytes": 800,
    "memory_pressure_ratio": 0.5,
    "oom_kills_total": 2,
}


def mount(where, root="/", kind="cgroup2", options="rw"):
    escaped = str(where).replace(" ", r"\040")
    return f"30 20 0:26 {root} {escaped} rw,nosuid shared:4 - {kind} cgroup {options}\n"


def figures(source, owner):
    read = values(source.read(0)).items()
    return {n.removeprefix("host_cgroup_").replace(f" {owner}", ""): v for n, v in read if "info" not in n}


def test_the_agents_own_v2_group_is_labelled_as_its_own(tmp_path, caplog):
    caplog.set_level("INFO")
    write_tree(tmp_path / "my cgroups", {**V2, "memory.pressure": PSI})
    write_tree(tmp_path / "self", {"cgroup": "0::/", "mountinfo": mount(tmp_path / "my cgroups")})
    source = Cgroup(10, proc=tmp_path)

    assert figures(source, "agent") == EXPECTED | {
        "stall_ratio memory some": 0.025,
        "stall_ratio memory full": 0.0125,
        "stall_seconds_total memory some": 3,
        "stall_seconds_total memory full": 0.0005,
    }
    assert values(source.read(10))["host_cgroup_info agent 2 /"] == 1
    assert caplog.text.count("the agent's own cgroup") == 1


@pytest.mark.parametrize("root", ["/", "/docker/a"], ids=["on the host", "in the container"])
def test_v1_gives_the_same_figures(tmp_path, root):
    write_tree(tmp_path, V1)
    mounts = [mount(f"{tmp_path / n}{root}", root, "cgroup", f"rw,{n}") for n in ("memory", "cpu,cpuacct")]
    groups = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/"
    write_tree(tmp_path / "self", {"cgroup": groups, "mountinfo": "".join(mounts)})

    assert figures(Cgroup(10, proc=tmp_path), "agent") == EXPECTED


def test_a_named_folder_is_the_servers_in_either_version(tmp_path):
    write_tree(tmp_path / "v2", V2)
    write_tree(tmp_path / "v1", V1)
    for name in ("cpu", "cpuacct"):
        (tmp_path / "v1" / name).symlink_to("cpu,cpuacct")

    for folder in ("v2", "v1/memory/docker/a", "v1/cpu,cpuacct/docker/a"):
        assert figures(Cgroup(10, str(tmp_path / folder)), "server") == EXPECTED
    with pytest.raises(TelemetryError, match="is not a cgroup's folder"):
        Cgroup(10, str(tmp_path)).read(0)


def test_without_limits_there_is_no_pressure(tmp_path):
    write_tree(tmp_path / "v2", V2 | {"memory.max": "max", "cpu.max": "max 100000"})
    write_tree(tmp_path / "v1", V1 | {"memory/docker/a/memory.limit_in_bytes": "9223372036854771712"})

    for folder in ("v2", "v1/memory/docker/a"):
        read = figures(Cgroup(10, str(tmp_path / folder)), "server")
        assert read["memory_working_set_bytes"] == 800
        assert not [name for name in read if "limit" in name or "pressure" in name]


def test_a_pods_limit_is_held_against_the_pods_use(tmp_path):
    write_tree(tmp_path / "pod", V2)
    write_tree(tmp_path / "pod/app", V2 | {"memory.max": "max", "memory.current": "10", "cpu.max": "max 1"})

    assert figures(Cgroup(10, str(tmp_path / "pod/app")), "server") == EXPECTED


def test_a_sidecar_reads_the_servers_group_or_says_that_it_cannot(tmp_path):
    write_tree(tmp_path / "sidecar", V2 | {"memory.max": "5"})
    write_tree(tmp_path / "self", {"cgroup": "0::/", "mountinfo": mount(tmp_path / "sidecar")})
    write_tree(
        tmp_path / "7", {"cgroup": "0::/../server", "mountinfo": mount("/sys/fs/cgroup", "/../server")}
    )
    source = Cgroup(10, server_pid=lambda now: 7, proc=tmp_path)
    with pytest.raises(TelemetryError, match="serving process's cgroup cannot be seen"):
        source.read(0)

    write_tree(tmp_path / "7/root/sys/fs/cgroup", V2)
    assert figures(source, "server") == EXPECTED


def test_a_machine_without_cgroups_is_normal(tmp_path):
    with pytest.raises(NothingToReadError):
        Cgroup(10, proc=tmp_path).read(0)


def test_this_machines_own_cgroup_holds_this_process():
    if not Path("/sys/fs/cgroup/memory").exists() and not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        pytest.skip("no cgroup is mounted here")
    read = figures(Cgroup(10), "agent")

    assert read["cpu_seconds_total"] > 0
    assert 2**20 < read.get("memory_working_set_bytes", 2**21) <= psutil.virtual_memory().total


def test_the_host_has_a_utilization_only_from_its_second_reading(tmp_path):
    write_tree(tmp_path, {"pressure/io": PSI})
    source = Host(10, tmp_path)
    first = values(source.read(0))
    while "host_cpu_utilization_ratio" not in (second := values(source.read(10))):
        pass

    assert "host_cpu_utilization_ratio" not in first
    assert 0 <= second["host_cpu_utilization_ratio"] <= 1
    assert 0 < first["host_memory_used_bytes"] < first["host_memory_total_bytes"]
    assert first["host_stall_ratio io some"] == 0.025


SERVER = """
import os, sys, time
if not os.fork():
    held = b"x" * 50_000_000
    while time.process_time() < 0.1: pass
    print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("by_name", [True, False])
def test_the_serving_process_is_followed_with_its_workers_across_a_restart(tmp_path, by_name):
    script, pid_file = tmp_path / f"serve{psutil.Process().pid}.py", tmp_path / "pid"
    script.write_text(SERVER)
    source = ServingProcess(10, *((script.stem, None) if by_name else (None, str(pid_file))))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    for runs in (1, 2):
        with subprocess.Popen(["tail", "-f", "-", script], stdin=subprocess.PIPE) as bystander:
            try:
                with pytest.raises(TelemetryError, match="shareProcessNamespace"):
                    source.read(100 * runs)
            finally:
                bystander.kill()
        with subprocess.Popen([sys.executable, script], **pipes) as server:
            pid_file.write_text(f"{server.pid}\r\n")
            server.stdout.readline()
            read = values(source.read(100 * runs + 30))
            assert source.find(100 * runs + 30).pid == server.pid
            server.communicate()

        assert read["host_process_resident_memory_bytes"] > 50_000_000
        assert read["host_process_threads"] == 2
        assert read["host_process_cpu_seconds_total"] >= 0.08 * runs
