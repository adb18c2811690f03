"""The one rule for what a route is called, and for which HTTP calls are not inference."""

import re
from functools import lru_cache

from inferslo.instrument.label_values import to_label
from inferslo.instrument.placeholders import with_placeholders

PROBE_HEADER = "x-inferslo-probe"
PROBE_USER_AGENT = "inferslo-probe/"
PROBE_REQUEST_ID = "inferslo-probe-"

_LONGEST_PATH = 1024
_PATH = re.compile(
    r"(?:([A-Z]{3,7}) (?=/|(?i:http)))?(?:[A-Za-z][\w+.-]*+://[^/?#]*|(?://)?[^/?#:]*+:[^/?#@]*+@[^/?#]*)?"
    r"([^?#]*?)(?: HTTP/[\d.]+)?(?:(?:[?#]|;\w++=).*)?",
    re.S,
)
_HEALTH_CHECK = re.compile(
    r"""
    /(?: _?health(?:z|y|[-_]?check|_generate)? | ready | readyz | readiness | live | livez | liveness
       | liveliness | ping | metrics | (?:nginx|stub)_status | favicon\.ico | robots\.txt | openapi\.json )/?$
    | ^/health/ | ^/grpc\.(?:health|reflection)\.
    | Service/(?:Server(?:Live|Ready|Metadata)|Model(?:Ready|Metadata|Config|Statistics)|RepositoryIndex)$
    """,
    re.I | re.VERBOSE,
)
_LIVE_SERVICE = re.compile(r"/(?:chat|speech|voice|audio|asr|stt|tts|trans(?:cri|lat)\w+)/live$")
_UPKEEP = re.compile(
    r"""
    /(?: version | (?:de)?tokenize | apply-template | count[-_]tokens | input_tokens | cancel | token
       | (?:un)?load_lora_adapter | lora-adapters | sleep | wake_up | reset_\w+_cache | flush_cache
       | (?:start|stop)_profile | props | slots(?:/[^/]+)? | (?:get_)?(?:model|server)_info
       | v1(?:beta)?/models )/?$
    | :countTokens$
    | /api/(?:show|pull|push|create|copy|delete|me|signout|tags|ps)/?$ | /api/blobs/
    | /(?:v1|openai)/(?:messages/)?
      (?: (?:fine_tuning|organization)(?:/|$)
        # Only the APIs' own paths fit: an application may serve /v1/organizations/ID/chat.
        | (?:files|uploads|batches|vector_stores|assistants|containers|evals|skills|organizations)
          (?:/[^/]+)? (?: /?$ | /(?:content|results|parts|complete|files|file_batches|search|runs|versions
                                   |members)(?:/|$) ) )
    """,
    re.VERBOSE,
)
_LOOKUP = re.compile(r"^/$|/(?:models(?:/.*)?|info|docs|redoc|\.well-known/.*|v1/responses/.+)/?$")
"""Inference when it is posted: TGI generates at `/`, and KServe under `/models/`."""
_ASSET = re.compile(r"\.(?:m?js|css|map|woff2?|ttf|svg|ico|webmanifest)$|/(?:static|assets|_app|_next)/")
"""What a browser fetches for a chat's page. Images and audio elsewhere may be generated."""
_PROBER = re.compile(
    rf"{PROBE_USER_AGENT}|kube-probe|ELB-HealthChecker|GoogleHC|Envoy/HC|Prometheus|Consul Health"
    "|Amazon-Route53-Health|Blackbox[ -]Exporter"
)


def to_route(text: str) -> str:
    """Return a path without its method, login, host, parameters and ids: they are unbounded, or secret."""
    return split_request(text)[1]


def split_request(text: str) -> tuple[str, str]:
    """Return the method that leads a path, if one does, and the path's route."""
    return _split_request(to_label(text[:_LONGEST_PATH]))


@lru_cache(maxsize=1024)
def _split_request(text: str) -> tuple[str, str]:
    path = _PATH.fullmatch(text)
    return (path[1] or "", with_placeholders(path[2])) if path else ("", "")


def is_prober(user_agent: str) -> bool:
    """Say whether a caller is a health checker, whatever it asks for."""
    return _PROBER.match(user_agent) is not None


def is_housekeeping(method: str, path: str, user_agent: str = "") -> bool:
    """Say whether a call is a probe, a health check, a look-up or upkeep.

    `path` has no query, and `method` is empty if it is unknown. A route that is no path is the user's own
    label, and is never housekeeping.
    """
    return is_prober(user_agent) or _is_housekeeping(method[:10].upper(), path[:_LONGEST_PATH])


@lru_cache(maxsize=1024)
def _is_housekeeping(method: str, path: str) -> bool:
    if method in ("HEAD", "OPTIONS"):
        return True
    # After /predictions/ comes a TorchServe model's name, which may well be `live`.
    if not path.startswith("/") or path.startswith("/predictions/"):
        return False
    if path.endswith("/live") and (method == "POST" or _LIVE_SERVICE.search(path)):
        return False
    if _HEALTH_CHECK.search(path) or _UPKEEP.search(path):
        return True
    if method == "GET" and _ASSET.search(path):
        return True
    return method in ("GET", "DELETE") and _LOOKUP.search(path) is not None
