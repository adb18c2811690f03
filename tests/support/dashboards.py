"""The generated dashboards, and their queries as Grafana would send them."""

import json
import re

from inferslo.exporters import dashboards

BOARDS = {name.removesuffix(".json"): json.loads(text) for name, text in dashboards.files().items()}

_ALL = {"job": ".+", "service": ".+", "instance": ".+"}
_TIMES = {"__rate_interval": "5m", "__interval": "2m", "__range": "1h"}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def panel(board_name, title):
    (found,) = (each for each in panels(BOARDS[board_name]) if each["title"] == title)
    return found


def expressions(board):
    """Yield the title and PromQL of each panel's query and each annotation."""
    for each in panels(board):
        yield from ((each["title"], target["expr"]) for target in each.get("targets", ()))
    yield from ((note["name"], note["expr"]) for note in board["annotations"]["list"])


def filled(expression, **variables):
    values = _ALL | _TIMES | variables
    return re.sub(r"\$([a-z_]+)", lambda found: values[found[1]], expression)


def column(table, heading):
    """Return the query behind a table's column."""
    names = table["transformations"][-1]["options"]["renameByName"]
    (target,) = (t for t in table["targets"] if names.get(f"Value #{t['refId']}") == heading)
    return target["expr"]


def states(verdict):
    """Return the number that stands for each of a verdict's words."""
    options = verdict["fieldConfig"]["defaults"]["mappings"][0]["options"]
    return {result["text"]: int(number) for number, result in options.items()}
