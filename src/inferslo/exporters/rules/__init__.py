"""Prometheus rules that hold a whole fleet to the objectives, by the agent's own policy.

The logic is generic over objectives: it reads each one's figures from the series `inferslo:policy`.
`inferslo rules` writes them as constants; the Helm chart copies them from the agents' gauges.
`names` lists the recorded series, and which of them dashboards may use.

How the Helm chart makes its PrometheusRule
-------------------------------------------
Ship `json.dumps(chart.recipe())` as a generated file. It has these keys:

    windows       the burn windows that every release needs, such as "4m"
    first, last   rules
    each_window   rules with __WINDOW__ and __RANGE__
    each_tier     rules with __TIER__, __SEVERITY__, __WINDOW__, __SECONDS__ and __SHORT__
    each_budget   rules with __WINDOW__, __RANGE__ and __SECONDS__
    calendar      for each of day, week, month and quarter, its rules
    budget_last   rules
    agents        rules with __GONE_SEVERITY__: "page" if `alerting.no_data.severity` is, else "ticket"

Emit three groups, with their rules in this order:

    inferslo-SERVICE-burn     interval 30s: first; each_window for each distinct one of `windows` and the
                              custom tiers' `long` and `short`; each_tier for each distinct custom tier; last
    inferslo-SERVICE-budgets  interval 2m: for each distinct `window` of the objectives (30d by default),
                              calendar[window] or else each_budget; budget_last
    inferslo-SERVICE-agents   interval 30s: agents

A duration is spelled in the largest of d, h and m that divides it (60m is "1h", 4w is "28d"). __WINDOW__ is
that (a tier's `long`), __SECONDS__ is its seconds, and __RANGE__ is one second less, as "3599s". __TIER__ is
the tier's place in its list, from 1, and __SEVERITY__ is "page" unless given.

In the file's text, before parsing it: replace `\\"__SERVICE__\\"` (in queries) with the service encoded as
JSON twice, less the outer quotes, then `"__SERVICE__"` (in labels) with it encoded once, and __NAMESPACE__
with the release's namespace, which the monitor puts on every sample. Merge `alerting.labels` into each
alert's labels. If there is a runbook address, set each alert's `runbook_url` annotation to it, with {kind}
replaced by the alert's `kind` label. No target, threshold or policy is needed, so those follow the running
agents. `tests/support/rules.py` has this recipe in Python, as `from_recipe`.
"""
