"""The `plan:` section: what `inferslo plan` cannot learn from traffic."""

from inferslo.config.base import Section


class PlanSection(Section):
    pass
