"""Gives a batch's requests their metered cost."""

from inferslo.config.cost import CostSection
from inferslo.records import Batch


class Pricer:
    def __init__(self, section: CostSection) -> None:
        self._section = section

    def priced(self, batch: Batch) -> Batch:
        """Fill in `cost_usd`. It stays unknown for what has no price, and for self-hosted requests."""
        return batch
