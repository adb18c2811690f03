"""The dashboards as `inferslo dashboards` writes them."""

from inferslo.exporters import dashboards


def files() -> dict[str, str]:
    return {f"dashboards/{name}": text for name, text in dashboards.files().items()}
