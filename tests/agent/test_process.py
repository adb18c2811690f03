"""The agent as a real process."""

import random
import subprocess
import threading
import time

from tests.support.agent import INFERSLO, running_agent
from tests.support.processes import eventually
from tests.support.traffic import line, lines


def test_each_line_counts_once_across_kill_9_and_rotation(tmp_path):
    log, chance, stop, written = tmp_path / "app.log", random.Random(1), threading.Event(), []

    def write():
        while not stop.wait(0.01) and len(written) < 60_000:
            text = "".join(line(time.time(), request_id=f"{len(written)}-{n}") for n in range(10))
            cut = chance.randrange(len(text))
            with log.open("a", buffering=1) as file:
                file.write(text[:cut])
                if len(written) % 2000 == 1990:
                    log.rename(tmp_path / f"app.log.{len(written)}")
                file.write(text[cut:])
            written.extend(range(10))

    writer, pushed = threading.Thread(target=write), 0
    try:
        for round_ in range(4):
            with running_agent(tmp_path, log) as agent:
                if round_ == 0:
                    writer.start()
                time.sleep(chance.uniform(0.3, 0.8))
                pushed += agent.http.post("/v1/requests", content=lines(5, time.time())).json()["accepted"]
                agent.process.kill()
    finally:
        stop.set()
    writer.join()
    with running_agent(tmp_path, log) as agent:
        eventually(lambda: agent.report()["requests"] >= len(written) + pushed, "every line")
        time.sleep(1.5)
        assert (
            agent.report()["requests"] == agent.metrics().sum("inferslo_requests_total") == len(written) + 20
        )
    assert agent.process.returncode == 0
    assert "Traceback" not in (tmp_path / "agent.log").read_text()


def test_a_pipe_is_read_and_the_agent_outlives_it(tmp_path):
    with running_agent(tmp_path, stdin=subprocess.PIPE) as agent:
        agent.process.stdin.write(lines(3, time.time()).rstrip().encode())
        agent.process.stdin.close()
        eventually(lambda: agent.report()["requests"] == 3, "the piped lines")
        assert agent.get("/healthz").text == "ok\n"

        taken = [*INFERSLO, "run", "x.log", "--listen", agent.url.removeprefix("http://")]
        second = subprocess.run(taken, capture_output=True, text=True)
        assert (second.returncode, "choose another address with --listen" in second.stderr) == (2, True)
