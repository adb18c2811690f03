"""GPU faults and memory pressure, from the fake driver and cgroup files to /v1/alerts."""

import pytest

from inferslo.collector.telemetry import nvml_process
from inferslo.collector.telemetry.nvml_process import NvmlProcess
from inferslo.slo.gpu_faults import FORGET_SECONDS, QUIET_SECONDS
from inferslo.units import DAY, MINUTE
from tests.support.disks import unreadable_ledger
from tests.support.machine import FakeDriver, write_tree
from tests.support.processes import free_port


class Machine:
    def __init__(self, agent, driver):
        self.agent, self.driver = agent, driver

    def run(self, seconds=MINUTE, every=MINUTE, **settings):
        """Return the summaries of the machine's open alerts."""
        self.driver.set(**settings)
        for _ in range(max(seconds // every, 1)):
            self.agent.now += every
            self.agent.parts.sampler.step()
            self.agent.step(0)
        return [alert["summary"] for alert in self.agent.alerts()]

    def restart(self, away_seconds=5):
        self.agent.parts.sampler.stop()
        self.agent.now += away_seconds
        self.agent.restart()
        self.agent.step()  # Alerts are evaluated before any source has been read.

    def episodes(self):
        listed = self.agent.get("/v1/alerts").json()
        return len(listed["alerts"]), len(listed["resolved"])


@pytest.fixture
def machine(stepped, tmp_path, monkeypatch):
    driver, made = FakeDriver(tmp_path / "driver", count=2), []
    for name, value in driver.environment.items():
        monkeypatch.setenv(name, value)

    def make(telemetry="host: off", **settings):
        agent = stepped(f"advice: off\nalerting: {{no_data: {{severity: off}}}}\ntelemetry: {{{telemetry}}}")
        made.append(Machine(agent, driver))
        assert made[-1].run(**settings) == []
        return made[-1]

    yield make
    for one in made:
        one.agent.parts.sampler.stop()


@pytest.fixture
def impatient(machine, monkeypatch):
    """A machine whose driver is given up on as soon as the fake one is known to hang."""
    gpus, ask = machine(), NvmlProcess.ask

    def ask_briefly(process, question):
        hangs = gpus.driver.hangs_on(question, starting=process._child is None)
        process._timeout_seconds = 0.05 if hangs else 30
        return ask(process, question)

    monkeypatch.setattr(NvmlProcess, "ask", ask_briefly)
    monkeypatch.setattr(nvml_process, "_START_SECONDS", 0)
    return gpus


def test_a_gpu_that_hangs_twice_pages_once_across_a_restart_until_it_answers(impatient):
    gpus = impatient
    assert gpus.run(hang=0b10) == gpus.run(hang=0) == gpus.run(hang=0b10) == []
    page = ["GPU 1 (NVIDIA Fake) hangs every call to the driver; move traffic off it, then reset it"]
    assert gpus.run() == gpus.run(20 * MINUTE) == page
    assert gpus.agent.metrics().sum("inferslo_gpu_hung", uuid="GPU-fake-1") == 1
    gpus.restart()
    assert gpus.run() == gpus.run() == page
    assert (gpus.run(6 * MINUTE, hang=0), gpus.episodes()) == ([], (0, 1))


@pytest.mark.parametrize("fault", [{"hang": 0b11}, {"hang": 0b11, "init_hang": 1}])
def test_a_driver_that_hangs_for_every_gpu_is_one_page(impatient, fault):
    gpus = impatient
    assert gpus.run(**fault) == []
    (page,) = gpus.run(2 * MINUTE)
    assert page.startswith("calls to the NVIDIA driver hang")
    gpus.restart(DAY)
    assert gpus.run() == gpus.run() == [page]
    assert (gpus.run(6 * MINUTE, hang=0, init_hang=0), gpus.episodes()) == ([], (0, 1))


@pytest.mark.parametrize(
    ("crash", "words"), [(0b10, "GPU 1 (NVIDIA Fake) fails or crashes"), (0b11, "no GPU can be read")]
)
def test_a_driver_that_keeps_crashing_pages_once_and_one_crash_does_not(machine, crash, words):
    gpus = machine()
    assert gpus.run(crash=crash) == gpus.run(7 * MINUTE, crash=0) == []
    (page,) = gpus.run(4 * MINUTE, crash=crash)
    assert page.startswith(words)
    assert gpus.agent.alerts(kind="gpu_fault", severity="page")
    gpus.restart(DAY)
    assert gpus.run() == [page]
    assert (gpus.run(6 * MINUTE, crash=0), gpus.episodes()) == ([], (0, 1))


def test_an_exporter_that_stays_down_is_a_ticket(machine):
    gpus = machine(f"host: off, gpu: {{dcgm_url: 'http://127.0.0.1:{free_port()}'}}")
    (ticket,) = gpus.run(3 * MINUTE)
    assert ticket.startswith("the GPUs cannot be read")
    assert gpus.agent.alerts(kind="gpu_fault", severity="ticket")


def test_xids_page_if_they_need_a_reset_and_not_if_they_are_often_harmless(machine):
    gpus = machine()
    gpus.driver.raise_xids(8, 92, 121, 137, 144, 149, 155, 157)
    assert gpus.run() == []
    gpus.driver.raise_xids(46, 109, 110, 136, 140, 143, 151, 154, 156, 158)
    gpus.run()
    (alert,) = gpus.agent.alerts(kind="gpu_fault", severity="page")
    assert alert["details"]["xids"] == "46,109,110,136,140,143,151,154,156,158"


def test_a_reset_class_xid_pages_once_across_a_restart_and_ends_after_a_quiet_hour(machine):
    gpus = machine()
    gpus.driver.raise_xids(13, 31, 43, 63, 94, gpu=1)
    assert gpus.run() == []

    gpus.driver.raise_xids(62, 45, gpu=1)
    assert gpus.run() == [
        "GPU 1 (NVIDIA Fake) reported XID 62 (microcontroller halt); move traffic off it, then reset it"
    ]
    (alert,) = gpus.agent.alerts(kind="gpu_fault", severity="page", group={"uuid": "GPU-fake-1"})
    assert gpus.agent.get(alert["runbook_url"]).text.count("First action") == 1
    assert gpus.agent.report()["telemetry"]["gpus"][1]["xid_errors"]["62"] == 1

    gpus.restart()
    assert gpus.run(QUIET_SECONDS - 10 * MINUTE, every=10 * MINUTE)
    assert gpus.episodes() == (1, 0)
    gpus.run(every=10 * MINUTE)
    assert gpus.episodes() == (0, 1)


def test_a_reset_ends_the_page_and_the_old_xid_does_not_start_another(machine):
    gpus = machine()
    gpus.driver.raise_xids(119)
    assert gpus.run()
    assert gpus.run(3 * MINUTE, energy=10) == []
    assert gpus.episodes() == (0, 1)


def test_only_new_uncorrected_errors_page_even_if_they_came_while_the_agent_was_away(machine):
    gpus = machine(count=1, uncorrected=5)
    gpus.restart()
    assert gpus.run() == []

    gpus.driver.set(uncorrected=7)
    gpus.restart(DAY)
    assert "had 2 new uncorrected ECC errors" in gpus.run()[0]
    assert gpus.run(uncorrected=0) == []


def test_a_lost_gpu_pages_until_it_answers_whatever_happens_to_the_agent_or_the_driver(machine):
    gpus = machine()
    assert "GPU 1 (NVIDIA Fake) is lost" in gpus.run(lost=0b10)[0]
    gpus.restart(DAY)
    assert gpus.run(every=QUIET_SECONDS)
    gpus.driver.set(init_error=999)
    gpus.restart()
    assert gpus.run(2 * FORGET_SECONDS, every=FORGET_SECONDS)
    assert gpus.episodes() == (1, 0)

    assert gpus.run(init_error=0, lost=0) == []


def test_a_gpu_that_is_lost_from_the_start_goes_by_its_index_until_it_answers(machine):
    gpus = machine(init_error=9)
    assert gpus.run(init_error=0, lost=0b10)[0].startswith("GPU 1 is lost")
    assert gpus.agent.alerts(group={"uuid": "index-1"})
    assert gpus.run(lost=0) == []


def test_a_lost_gpu_that_was_taken_out_is_given_up(machine):
    gpus = machine()
    assert gpus.run(lost=0b10)
    gpus.driver.set(count=1)
    gpus.restart()
    assert gpus.run()
    assert gpus.run(every=FORGET_SECONDS) == []


def test_gpus_that_cannot_be_seen_page_after_three_minutes(machine):
    gpus = machine()
    assert gpus.run(lost=0b11, lost_code=999) == []
    scraped = gpus.agent.metrics()
    assert scraped.sum("inferslo_telemetry_up", source="nvml") == 0
    assert "inferslo_gpu_" not in scraped.text
    (page,) = gpus.run(3 * MINUTE)
    assert page.startswith("no GPU can be read")
    assert gpus.run(lost=0) == []


def test_preallocation_and_spikes_are_not_pressure_but_staying_full_is(machine):
    gpu = machine(count=1)
    assert gpu.run(20 * MINUTE, used=int(0.92 * 80_000)) == []
    assert gpu.run(20 * MINUTE, used=int(0.95 * 80_000)) == []
    for _ in range(3):
        assert gpu.run(4 * MINUTE, used=79_000) == []
        assert gpu.run(used=73_600) == []

    assert gpu.run(6 * MINUTE, used=78_800) == [
        "GPU 0 (NVIDIA Fake) has 99% of its memory taken, and has been short of memory for 5 min"
    ]
    assert gpu.agent.alerts(kind="memory_pressure", severity="ticket")
    gpu.restart(DAY)
    assert gpu.run(10 * MINUTE, used=76_800)  # Hovering just under the threshold.
    assert gpu.run(used=73_600)
    assert gpu.run(used=78_800)
    assert gpu.episodes() == (1, 0)
    assert gpu.run(2 * MINUTE, used=73_600) == []


def test_thresholds_and_severities_can_be_set(machine):
    settings = "gpu_fault: {severity: off}, memory_pressure: {gpu: 45%, after: 1m, severity: page}"
    gpus = machine(f"host: off, {settings}", count=1)
    gpus.driver.raise_xids(79)
    (summary,) = gpus.run(2 * MINUTE, mig=1)

    assert summary.startswith("MIG instance 2 of GPU 0 (NVIDIA Fake) has 50% of its memory taken")
    assert gpus.agent.alerts(severity="page", group={"uuid": "GPU-fake-0", "mig_instance": "2"})


def test_a_container_is_short_of_memory_when_full_of_more_than_cache_or_when_thrashing(machine, tmp_path):
    def hold(cache, stalled=0):
        stall = f"full avg10=0.00 avg60={stalled:.2f} avg300=0.00 total=1"
        files = {"max": "1000", "current": "1000", "stat": f"active_file {cache}", "pressure": stall}
        write_tree(tmp_path / "group", {f"memory.{name}": text for name, text in files.items()})
        return host.run(6 * MINUTE)

    host = machine("gpu: off, host: {cgroup: group}")
    assert hold(cache=700) == []
    assert hold(cache=50)[0].startswith("the server's container is at 95% of its memory limit")
    assert hold(cache=700) == []
    assert hold(cache=700, stalled=40)[0].startswith(
        "the server's container waits for memory 40% of the time"
    )
    assert hold(cache=700) == []


@pytest.mark.parametrize(
    ("telemetry", "words"),
    [
        ("interval: 10ms", "from 1s to 1m"),
        ("gpu: {only: [first]}", "nvidia-smi -L"),
        ("gpu: {dcgm_url: 'localhost:9400'}", "http://"),
        ("host: {process: vllm, pid_file: p}", "keep one"),
        ("memory_pressure: {gpu: 97}", "write 97%"),
    ],
)
def test_a_bad_setting_names_its_line_and_the_fix(cli, tmp_path, telemetry, words):
    (tmp_path / "c.yaml").write_text(f"service: s\ntelemetry: {{{telemetry}}}")
    result = cli("check", "--config", "c.yaml")
    assert result.code == 2
    assert "c.yaml:2" in result.err
    assert words in result.err


def test_faults_from_before_and_during_a_start_without_the_ledger_are_both_kept(machine):
    gpus = machine()
    gpus.driver.raise_xids(62, gpu=1)
    (earlier,) = gpus.run()
    with unreadable_ledger():
        gpus.restart()
        gpus.run()
        gpus.driver.raise_xids(48, gpu=0)
        (later,) = [summary for summary in gpus.run() if "XID" in summary]
        gpus.agent.parts.sampler.stop()
    gpus.agent.step()
    assert sorted(gpus.run()) == [later, earlier]
    gpus.run(QUIET_SECONDS, every=10 * MINUTE)
    gpus.agent.parts.sampler.stop()
    gpus.agent.reload()
    assert gpus.run() == []
