"""`inferslo loadtest`."""


def loadtest() -> None:
    raise NotImplementedError
