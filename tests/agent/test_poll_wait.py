import threading

from inferslo.agent.loop import polling
from inferslo.agent.loop.poll_wait import PollWait
from tests.support.processes import eventually
from tests.support.traffic import NOON, lines

NEVER = 3600


def test_lines_gather_until_a_scrape_asks_for_them(stepped, monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 1e-9)
    monkeypatch.setattr(polling, "GATHER_SECONDS", NEVER)
    monkeypatch.setattr(polling, "_SCRAPE_WAITS_SECONDS", NEVER)
    agent = stepped()
    agent.append(lines(5, NOON))
    agent.parts.loop.start()
    eventually(lambda: agent.parts.loop._poll_wait._since, "the first pause")
    agent.append(lines(3, NOON))
    agent.now += 1
    assert agent.report()["requests"] == 5
    assert agent.metrics().sum("inferslo_requests_total") == 8


def test_a_young_pause_goes_on_and_an_end_is_final():
    pauses, answers = PollWait(), []
    thread = threading.Thread(target=lambda: answers.append(pauses.take(NEVER)), daemon=True)
    thread.start()
    eventually(lambda: pauses._since, "the pause")
    pauses.cut_short(if_over=NEVER, patience=NEVER)
    assert thread.is_alive()
    pauses.end()
    thread.join()
    assert [*answers, pauses.take(NEVER)] == [False, False]
