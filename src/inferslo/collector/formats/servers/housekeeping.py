"""The HTTP calls in an access log that are not inference."""

import re
from functools import lru_cache

from inferslo.collector.probes.marks import USER_AGENT_PREFIX

_LONGEST = 200
_CHECK = re.compile(
    r"(?:^|/)(?:_?health(?:z|y|[-_]?check|_generate)?|ready|readyz|readiness|live|livez|liveness|liveliness"
    r"|ping|metrics|(?:nginx|stub)_status|favicon\.ico|robots\.txt|openapi\.json)/?$",
    re.I,
)
_LOOKUP = re.compile(
    r"^/?$|(?:^|/)(?:models(?:/.*)?|version|info|docs|redoc|props|slots|(?:get_)?(?:model|server)_info"
    r"|api/(?:tags|ps)|\.well-known/.*)/?$"
)
_UPKEEP = re.compile(r"/(?:api/(?:show|pull|push|create|copy|delete|me|signout|blobs/.*)|(?:de)?tokenize)$")
_PROBER = re.compile(
    rf"{USER_AGENT_PREFIX}|kube-probe|ELB-HealthChecker|GoogleHC|Envoy/HC|Prometheus|Consul Health"
)


def is_housekeeping(method: str, path: str, agent: str = "") -> bool:
    """Say whether a call is a probe, a health check, a look-up or upkeep. `path` has no query."""
    return _is_housekeeping(method[:_LONGEST], path[:_LONGEST], agent[:20])


@lru_cache(maxsize=4096)
def _is_housekeeping(method: str, path: str, agent: str) -> bool:
    # After /predictions/ comes a TorchServe model's name, which may well be `live`.
    checks = _CHECK.search(path) and not path.startswith("/predictions/")
    if method in ("HEAD", "OPTIONS") or checks or _UPKEEP.search(path) or _PROBER.match(agent):
        return True
    return method == "GET" and _LOOKUP.search(path) is not None


def route_of(method: str, path: str, status: object) -> str | None:
    """Return the path, unless it is a scanner's guess: those would crowd out the real routes."""
    return None if method != "POST" and status in ("404", 404) else path
