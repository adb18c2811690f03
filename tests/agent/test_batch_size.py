import pytest

from inferslo.agent.loop import batch_size
from tests.support.traffic import NOON, line


@pytest.mark.parametrize("routes", [5, 400])
def test_a_long_backlog_is_taken_in_sips_while_new_routes_keep_coming(stepped, monkeypatch, routes):
    monkeypatch.setattr(batch_size, "_LONG_BACKLOG_BYTES", 1000)
    agent, counted = stepped(), []
    agent.append("".join(line(NOON, route=f"/r{number % routes}") for number in range(5000)))
    while 5000 not in counted:
        agent.parts.loop.step()
        counted.append(agent.metrics().sum("inferslo_requests_total"))
    assert counted[0] < 1000
    assert (len(counted) == 2) == (routes == 5)
    assert len(counted) < 6
