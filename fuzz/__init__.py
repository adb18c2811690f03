"""Coverage-guided fuzzing of every parser that is ours. See `python -m fuzz --help`.

A target is a module with `check(data)`, which raises if a promise is broken, and `seeds()`. None imports
atheris, so `make test` runs them too.
"""

TARGETS = (
    "logs",
    "scanning",
    "objects",
    "values",
    "reports",
    "spans",
    "gauges",
    "smi",
    "configuration",
    "periods",
    "checkpoints",
    "replies",
)
