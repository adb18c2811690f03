"""How an alert presents itself to any receiver: its labels and its links."""

from msgspec import Struct

from inferslo.config.schema import Config
from inferslo.slo.alerts import AlertKey, group_text


class Announcer(Struct, frozen=True):
    config: Config
    instance: str

    def labels(self, key: AlertKey) -> dict[str, str]:
        """Return the alert's identity, which stays the same for a whole episode, restarts included."""
        labels = {
            "instance": self.instance,
            **self.config.alerting.labels,
            **dict(key.group),
            "alertname": key.name,
            "severity": key.severity,
            "service": self.config.service,
            "objective": key.objective or "",
            "group": group_text(key.group),
            "trigger": key.trigger or "",
        }
        return {name: value for name, value in labels.items() if value}

    def runbook_url(self, kind: str) -> str:
        template = self.config.alerting.runbook_url or self.config.agent_url + "/runbooks/{kind}"
        return template.replace("{kind}", kind)
