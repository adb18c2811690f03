"""`inferslo plan`."""


def plan() -> None:
    """Compare a hosted API, a GPU and a CPU for this traffic."""
