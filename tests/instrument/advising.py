"""Advice from a scripted agent."""

from contextlib import closing, contextmanager

from inferslo.instrument import AdviceClient
from tests.instrument.mocks import scripted_server
from tests.support.processes import eventually


def entry(action, scope=None, **parameters):
    return {"action": action, "cause": "queueing", "scope": scope or {}, "parameters": parameters}


class ScriptedAgent:
    def __init__(self, script, client):
        self.script, self.client = script, client

    def answers(self, body, code=200):
        self.script.answer(body, code)
        del self.script.answers[:-1]

    def advises(self, *entries):
        self.answers({"advice": entries})
        assert self.client.refresh()


@contextmanager
def scripted_agent(**options):
    with scripted_server() as script:
        script.answer({"advice": []})
        options = {"refresh_seconds": 300, "stale_seconds": 600, **options}
        with closing(AdviceClient(script.url, **options)) as client:
            eventually(lambda: client._known[0], "the thread's first answer")
            yield ScriptedAgent(script, client)
