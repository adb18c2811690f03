"""The `cost:` section: the user's own prices, and the hardware that self-hosted models run on."""

from inferslo.config.base import Section
from inferslo.slo.hardware import Hardware


class CostSection(Section):
    @property
    def machines(self) -> tuple[Hardware, ...]:
        return ()
