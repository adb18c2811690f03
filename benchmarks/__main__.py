"""Runs every benchmark, or those named: `python -m benchmarks agent`."""

import compileall
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import pytest

import benchmarks
import inferslo

known = [
    m.name.removeprefix("bench_") for m in pkgutil.iter_modules(benchmarks.__path__) if "bench_" in m.name
]
missed = []
# As installing does. Otherwise, where Python may not write bytecode, each start would compile the source.
compileall.compile_dir(Path(inferslo.__file__).parent, quiet=1)
for name in sys.argv[1:] or known:
    if name not in known:
        sys.exit(f"there is no benchmark named {name}; use one of: {', '.join(known)}")
    module = importlib.import_module(f"benchmarks.bench_{name}")
    print(f"\n== {name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory(prefix="inferslo-bench-") as folder:
        try:
            if not module.run(Path(folder)):
                missed.append(name)
        except pytest.skip.Exception as lacking:  # The tests' helpers say so when a peer or data is missing.
            print(f"Not finished: {lacking}")
sys.exit(f"\nmissed its target: {', '.join(missed)}" if missed else 0)
