"""Runs the usual benchmarks, or those named: `python -m benchmarks agent`."""

import compileall
import importlib
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

import benchmarks
import inferslo

ONLY_BY_NAME = ("diagnosis", "growth", "history")
"""Each takes minutes."""

known = [
    m.name.removeprefix("bench_") for m in pkgutil.iter_modules(benchmarks.__path__) if "bench_" in m.name
]
if unknown := [name for name in sys.argv[1:] if name not in known]:
    sys.exit(f"there is no benchmark named {unknown[0]}; use one of: {', '.join(known)}")
failed = []
# As installing does. Otherwise, where Python may not write bytecode, each start would compile the source.
compileall.compile_dir(Path(inferslo.__file__).parent, quiet=1)
for name in sys.argv[1:] or [name for name in known if name not in ONLY_BY_NAME]:
    module, started = importlib.import_module(f"benchmarks.bench_{name}"), time.monotonic()
    print(f"\n== {name}: {(module.__doc__ or '').splitlines()[0]}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="inferslo-bench-") as folder:
        try:
            verdict = "met" if module.run(Path(folder)) else "missed"
        except pytest.skip.Exception as lacking:  # The tests' helpers say so when a peer or data is missing.
            print(lacking)
            verdict = "not measured"
    print(f"\n{name}: {verdict}, in {time.monotonic() - started:.0f} s", flush=True)
    if verdict != "met":
        failed.append(f"{name} ({verdict})")
sys.exit(f"\nfailed: {', '.join(failed)}" if failed else 0)
