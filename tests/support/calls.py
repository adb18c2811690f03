"""Watching which requests an agent counts."""

from inferslo.agent.protocols import RequestListener


def listen(agent, requests=None):
    """Return the list to which every stored request is added. After a restart, pass it in again."""
    requests = [] if requests is None else requests

    class Listener(RequestListener):
        def on_entry(self, entry, now):
            requests.extend(map(entry.batch.request, range(len(entry.batch))))

    agent.add(Listener())
    return requests
