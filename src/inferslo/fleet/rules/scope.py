"""Whose metrics a set of rules reads, and how its own series and alerts are labelled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from inferslo import runbooks
from inferslo.catalogue import Spec
from inferslo.catalogue.self_health import INFO
from inferslo.exporters.promql import quote, relabel, select, spell
from inferslo.slo.alerts import AlertKey

Rule = dict[str, Any]


@dataclass(frozen=True)
class Scope:
    service: str
    matchers: tuple[tuple[str, str, str], ...] = ()
    alert_labels: Mapping[str, str] = field(default_factory=dict)
    runbook_url: str | None = None
    """With `{kind}`. None links to an agent's own copy, at the address that Prometheus scrapes."""
    scheme: str = "http"
    """Of that address."""

    @property
    def labels(self) -> dict[str, str]:
        """What keeps these rules' series apart from another service's, or another namespace's."""
        pinned = {label: value for label, operator, value in self.matchers if operator == "=" and value}
        return {"slo_service": self.service, **pinned}

    def by(self, *labels: str) -> str:
        return f"by ({', '.join(dict.fromkeys((*self.labels, *labels)))})"

    def scraped(self, spec: Spec, *matchers: str, **equal: str) -> str:
        service = (f"slo_service={quote(self.service)}",) if "slo_service" in spec.labels else ()
        return select(spec.name, *service, *spell(self.matchers), *matchers, **equal)

    def recorded(self, name: str, *matchers: str, **equal: str) -> str:
        return select(name, *spell((k, "=", v) for k, v in self.labels.items()), *matchers, **equal)

    def firing(self, kind: str) -> str:
        """Select these rules' own open alerts of a kind."""
        return self.recorded("ALERTS", alertname=AlertKey(kind, "page").name, alertstate="firing")

    def record(self, name: str, expression: str, /, **labels: str) -> Rule:
        return {"record": name, "expr": expression, "labels": {**self.labels, **labels}}

    def alert(self, kind: str, expression: str, summary: str, /, wait: str = "", **labels: str) -> Rule:
        """`summary` and `labels` are templates. The expression's result must keep the scope's labels."""
        ours = {"kind": kind, "service": "{{ $labels.slo_service }}", **labels}
        annotations = {"summary": summary, "runbook_url": self._runbook(kind)}
        if kind in runbooks.kinds():
            annotations["description"] = _literal(f"First action: {runbooks.first_action(kind)}")
        return {
            "alert": AlertKey(kind, "page").name,
            "expr": expression,
            **({"for": wait} if wait else {}),
            "labels": {name: _literal(value) for name, value in self.alert_labels.items()} | ours,
            "annotations": annotations,
        }

    def template_matchers(self, *labels: str) -> str:
        """Return a template's expression for matchers on the alert's own labels, safely quoted."""
        every = (*self.labels, *labels)
        pattern = ",".join(f"{label}=%q" for label in every)
        # To vmalert a missing label is nil, not empty text.
        return f'printf "{pattern}" ' + " ".join(f'(or $labels.{label} "")' for label in every)

    def _runbook(self, kind: str) -> str:
        if self.runbook_url:
            return _literal(self.runbook_url.replace("{kind}", kind))
        agents = f'{self.template_matchers()} | printf "{INFO.name}{{%s}}" | query'
        host = f'{{{{ with {agents} }}}}{{{{ . | first | label "instance" }}}}'
        return f"{self.scheme}://{host}{{{{ else }}}}localhost:9821{{{{ end }}}}/runbooks/{kind}"


def lines(*parts: str) -> str:
    return "\n".join(parts)


def wrap(head: str, *parts: str) -> str:
    """Return `head (parts)`, laid out for reading."""
    body = lines(*parts).replace("\n", "\n  ")
    return f"{head}{' ' if head else ''}(\n  {body}\n)"


def either(parts: Iterable[str], on: str = "") -> str:
    return f"\nor {on}{' ' if on else ''}".join(parts)


def tagged(label: str, expressions: Mapping[str, str]) -> str:
    """Return the union of the expressions, told apart by a label."""
    return either(relabel(expression, label, value) for value, expression in expressions.items())


def _literal(text: str) -> str:
    return f"{{{{ {quote(text)} }}}}" if "{{" in text else text
