"""Speed and memory, measured in CPU time beside a peer. Each `bench_*` module has a `run`."""
