"""`slo.burn` in PromQL: the tiers, and the one alert for each objective, group and severity."""

from collections.abc import Iterator, Mapping, Sequence

from inferslo.catalogue.objectives import MAINTENANCE
from inferslo.exporters import recorded
from inferslo.exporters.promql import quote
from inferslo.fleet.rules.scope import Rule, Scope, lines, wrap
from inferslo.fleet.rules.terms import BY_CASE, CASE, PER_CASE, PER_OBJECTIVE, Terms
from inferslo.records import FLAGS, LABELS
from inferslo.slo.alerts import AlertKey, Severity
from inferslo.slo.burn import AUTO_WINDOWS, MIN_FRESH_BAD, MIN_RELATIVE_SHARE, SEVERITIES
from inferslo.units import HOUR, MINUTE


def tier_rules(scope: Scope, tier: Mapping[str, str], long_seconds: int | str) -> Iterator[Rule]:
    """Serve every objective that has a tier with these labels. While it fires, its value is its length."""
    terms, long, short = Terms(scope), tier["window"], tier["short"]
    threshold, least = (scope.recorded(recorded.POLICY, **tier, setting=s) for s in ("threshold", "min_bad"))

    def burning(*windows: int | str) -> str:
        return f"{terms.nonzero_ratio(*windows)} > {PER_OBJECTIVE} {threshold}"

    def confirming(windows: Sequence[int], longer: int | str) -> str:
        ratio, longer_ratio = terms.nonzero_ratio(*windows), terms.nonzero_ratio(longer)
        keeps_up = f"{ratio} >= {PER_CASE} {MIN_RELATIVE_SHARE} * {longer_ratio}"
        plenty = f"{terms.bad(*windows)} >= {PER_OBJECTIVE} {least}"
        confirms = wrap(f"count {BY_CASE}", burning(*windows), wrap("and", keeps_up, f"or {plenty}"))
        return f"{confirms} == {len(windows)}"

    tests = [f"{terms.bad(long)} >= {PER_OBJECTIVE} {least}"]
    if tier["policy"] == "auto":
        # The windows below the long one include the short one.
        tests.append(confirming([each for each in AUTO_WINDOWS if each <= int(long_seconds)], long))
        tests.append(f"{terms.bad(short)} >= {PER_OBJECTIVE} clamp_max(floor({least} / 3), {MIN_FRESH_BAD})")
        if tier["severity"] == "ticket":
            tests += [f"{terms.bad(HOUR)} >= {MIN_FRESH_BAD}", confirming([10 * MINUTE], 2 * HOUR)]
    else:
        tests += [burning(long), burning(short)]
    fires = wrap(f"group {BY_CASE}", f"\nand {CASE} ".join(tests))
    yield scope.record(recorded.TIER, f"{long_seconds} * {fires}", **tier)
    if tier["policy"] == "custom":
        unproven = wrap(f"group {BY_CASE}", burning(long), f"unless {CASE} {terms.total(short)} > 0")
        yield scope.record(recorded.HOLDS, unproven, **tier)


def alert_rules(scope: Scope, group_labels: Sequence[str]) -> Iterator[Rule]:
    for index, severity in enumerate(SEVERITIES):
        suppressors = (f"unless {CASE} {_open(scope, each)}" for each in SEVERITIES[:index])
        expression = lines(_open(scope, severity), *suppressors)
        yield scope.alert(
            "burn",
            with_group_labels(expression, group_labels),
            _summary(scope, severity),
            severity=severity,
            sloth_severity=severity,
            sloth_id="{{ $labels.slo_service }}-{{ $labels.objective }}",
            sloth_service="{{ $labels.slo_service }}",
            sloth_slo="{{ $labels.objective }}",
        )


def with_group_labels(expression: str, group_labels: Sequence[str]) -> str:
    """Take each of these labels out of `group`, where it has them."""
    for label in group_labels:
        # It always matches, since otherwise VictoriaMetrics 1.79 leaves a stray label.
        pattern = f"(?s)(?:.*,)?{label}=(.*?)(?:,(?:{'|'.join(LABELS + FLAGS)})=.*)?|.*"
        expression = f'label_replace({expression},\n"{label}", "$1", "group", {quote(pattern)})'
    return expression


def _open(scope: Scope, severity: Severity) -> str:
    """Select where the alert starts, or was already open and still holds."""
    firing = scope.recorded(recorded.TIER, severity=severity)
    plain = scope.recorded(recorded.TIER, 'policy!="auto"', severity=severity)
    holds, waning = (scope.recorded(name, severity=severity) for name in (recorded.HOLDS, recorded.WANING))
    starts = wrap("", plain, f"or ({firing} and {CASE} {holds} unless {CASE} {waning})")
    name = AlertKey("burn", severity).name
    was_open = scope.recorded("ALERTS", alertname=name, alertstate="firing", severity=severity)
    return wrap(
        f"group {scope.by('objective', 'group')}",
        wrap("", starts, f"unless on (objective) {scope.scraped(MAINTENANCE)} == 1"),
        f"or (({plain} or {holds}) and {CASE} {was_open})",
    )


def _summary(scope: Scope, severity: Severity) -> str:
    """Describe the alert by its quickest tier that fires, or else by the last hour."""

    def figure(name: str, digits: int = 0) -> str:
        found = f'printf "{name}{{%s,window=%q}}" $case $window | query'
        number = f'{{{{ . | first | value | printf "%.{digits}f" }}}}'
        return f"{{{{ with {found} }}}}{number}{{{{ else }}}}0{{{{ end }}}}"

    quickest = f'printf "bottomk(1, {recorded.TIER}{{%s,severity=%q}})" $case "{severity}" | query'
    return "".join(
        (
            f'{{{{ $case := {scope.template_matchers("objective", "group")} }}}}{{{{ $window := "1h" }}}}',
            "{{ $labels.objective }}{{ with $labels.group }} ({{ . }}){{ end }} ",
            f'{{{{ with {quickest} }}}}{{{{ $window = . | first | label "window" }}}}',
            f"is burning its budget {figure(recorded.BURN_RATE, 1)} times too fast",
            "{{ else }}has not yet shown that it has recovered{{ end }}: ",
            f"{figure(recorded.BAD)} of {figure(recorded.JUDGED)} requests across the fleet ",
            "were bad in the last {{ $window }}",
        )
    )
