"""What the chart takes from the source, since a chart cannot read files outside its folder."""

import json

from inferslo.exporters import dashboards
from inferslo.fleet.rules.chart import recipe


def files() -> dict[str, str]:
    boards = {f"helm/inferslo/files/dashboards/{name}": text for name, text in dashboards.files().items()}
    return {"helm/inferslo/files/rules.json": json.dumps(recipe(), indent=1) + "\n", **boards}
