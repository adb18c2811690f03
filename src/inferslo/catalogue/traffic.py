"""Stopped and refused traffic

What the fleet's rules need to know for these two alerts, and cannot tell from the counters.
"""

from inferslo.catalogue import Spec

SEEN_HEALTHY = Spec(
    "inferslo_server_seen_healthy",
    "gauge",
    (),
    "1 while there are probes or server gauges and all show the server healthy, else 0.",
)
ONE_TENANT_REFUSED = Spec(
    "inferslo_one_tenant_refused_requests",
    "gauge",
    (),
    "Requests refused with a 4xx in the last 5 minutes, if one tenant accounts for their rise, else 0.",
)
