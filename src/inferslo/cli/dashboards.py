"""`inferslo dashboards`."""


def dashboards() -> None:
    raise NotImplementedError
