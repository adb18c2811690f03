"""Many agents under one Prometheus: the generated rules, and the report on all of them."""
