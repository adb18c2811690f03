"""A real agent under SIGKILL, while its logs are written and rotated and a client pushes.

The seed fixes every choice, but not how the processes interleave.
"""

import os
import random
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import httpx
import pytest

from tests.support.agent import INFERSLO, Routes
from tests.support.processes import eventually, free_port
from tests.support.weighed import Oracle, Pusher, WeighedLog

SOAK = os.environ.get("INFERSLO_SOAK") == "1"
SEED = int(os.environ.get("INFERSLO_SEED") or (random.randrange(10**6) if SOAK else 1))
ROUNDS = 20 if SOAK else 1
MOMENTS = ["starting", "backlog", "pushing", "busy"]
"""Each round has these, in the soak with five more, and ends with a kill when idle."""

CONFIG = """
limits: {combinations: 5000}
sources: [{path: app.log}, {path: web.log}]
"""


class Trial(Routes):
    def __init__(self, folder):
        self.folder, self.rng, self.oracle, self.port = folder, random.Random(SEED), Oracle(), free_port()
        (folder / "inferslo.yaml").write_text(CONFIG)
        self.app, self.web = self.logs = [
            WeighedLog(folder / name, random.Random(f"{SEED} {name}"), self.oracle, careless=careless)
            for name, careless in (("app.log", False), ("web.log", True))
        ]
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60)
        self.pusher = Pusher(self.http.base_url, SEED, self.oracle)
        self.pusher.start()
        self.process, self.kills, self.start_seconds = None, Counter(), 1.0

    def start(self):
        words = ["run", "--config", "inferslo.yaml", "--state", "state", "--listen", f"127.0.0.1:{self.port}"]
        with (self.folder / "agent.out").open("ab") as out:
            self.process = subprocess.Popen(
                [*INFERSLO, *words], cwd=self.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )

    def kill(self, moment):
        assert self.process.poll() is None, self.output()
        self.process.kill()
        self.process.wait()
        self.kills[moment] += 1

    def output(self):
        return (self.folder / "agent.out").read_text()

    def write_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.rng.choice(self.logs).step()
            time.sleep(self.rng.choice([0, 0, 0.002, 0.05]))

    def wait_for_port(self):
        began = time.monotonic()
        while time.monotonic() - began < 120 and self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                self.start_seconds = time.monotonic() - began
                return
            time.sleep(0.01)
        raise AssertionError(self.output())

    def live_until(self, moment):
        rng = self.rng
        for _ in range(rng.choice([0, 10, 80])):  # Several generations may pass while it is down.
            rng.choice(self.logs).step()
        if moment == "backlog":
            rng.choice(self.logs).append(30_000)
        self.start()
        if moment == "starting":
            # The end of start-up is where it opens, and writes to, its state.
            time.sleep(self.start_seconds * rng.uniform(0.5, 1.1))
            return
        self.wait_for_port()
        if moment == "backlog":
            time.sleep(rng.uniform(0, 0.4))
            return
        self.write_for(rng.uniform(0.2, 1.5))
        if moment == "pushing":
            self.pusher.sending.clear()
            self.pusher.sending.wait(5)
            time.sleep(rng.uniform(0, 0.015))

    def catch_up(self):
        """Let a new agent read everything, and hold its figures against the oracle's."""
        self.start()
        self.wait_for_port()
        self.pusher.rest()
        for log in self.logs:
            log.append(1)

        def exact():
            scraped = self.metrics()
            return not self.oracle.differences(scraped) and scraped.sum("inferslo_source_unread_bytes") == 0

        with suppress(AssertionError):
            eventually(exact, "exact counts", seconds=45)
        assert self.oracle.differences(self.metrics()) == {}

    def gaps(self, log):
        found = self.metrics().find("inferslo_source_gaps_total")
        return sum(one.value for one in found if one.labels["source"].endswith(log.path.name))

    def close(self):
        self.pusher.stopping = True
        if self.process:
            self.process.kill()
            self.process.wait()
        self.pusher.join()
        self.http.close()
        for log in self.logs:
            log.close()


@pytest.mark.timeout(300 * ROUNDS)
def test_no_line_or_push_is_lost_or_doubled_and_what_is_gone_is_a_gap(tmp_path):
    print(f"INFERSLO_SEED={SEED}")
    with closing(Trial(tmp_path)) as trial:
        trial.catch_up()  # Rotated files from before the first start would be history, and left unread.
        for _ in range(ROUNDS):
            trial.kill("idle")
            for log in trial.logs:
                log.expire()
            trial.web.lose()
            trial.pusher.wanted.set()
            moments = MOMENTS + trial.rng.choices(MOMENTS, k=5 if SOAK else 0)
            for moment in trial.rng.sample(moments, len(moments)):
                trial.live_until(moment)
                trial.kill(moment)
            trial.catch_up()

        eventually(lambda: trial.gaps(trial.web) >= ROUNDS, "a gap for each destroyed log", seconds=30)
        scraped = trial.metrics()
        at_risk = Counter(scraped.sum("inferslo_requests_total", model=m) or 0 for m in trial.web.at_risk)
        print("kills", trial.kills.total(), dict(trial.kills))
        print("requests", {model: sums[0] for model, sums in trial.oracle.sums.items()})
        print("logs", dict(trial.app.done + trial.web.done), "\npushes", dict(trial.pusher.done))
        print("lines that no file kept, by times counted", dict(at_risk), "gaps", trial.gaps(trial.web))
        assert trial.oracle.differences(scraped) == {}
        assert set(at_risk) <= {0, 1}
        assert not scraped.sum("inferslo_rejected_lines_total")
        assert trial.gaps(trial.app) == 0, trial.output()
        assert trial.pusher.faults == []
        assert "lines written since it was last read are lost" in trial.output()
        assert "Traceback" not in trial.output()
