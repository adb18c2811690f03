"""The Grafana dashboards, one module each."""

from inferslo.exporters.dashboards import agent, cost, inference, machine, slos
from inferslo.exporters.dashboards.frame import as_json


def files() -> dict[str, str]:
    """Return each dashboard's JSON by file name."""
    boards = (module.board() for module in (slos, inference, machine, cost, agent))
    return {f"{board.name}.json": as_json(board) for board in boards}
