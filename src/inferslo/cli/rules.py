"""`inferslo rules`."""


def rules() -> None:
    raise NotImplementedError
