"""`inferslo inspect`."""


def inspect() -> None:
    raise NotImplementedError
