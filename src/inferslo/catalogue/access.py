"""Access"""

from inferslo.catalogue import Spec

REFUSALS = Spec(
    "inferslo_refusals_total",
    "counter",
    ("reason",),
    "Calls over HTTP or gRPC that were turned away: no_token, wrong_token, token_not_configured, "
    "token_unreadable, web_page, unknown_host, busy or too_slow.",
)
