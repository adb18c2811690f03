"""Fuzz the parsers with atheris, one target after another. Exits 1 if any breaks a promise."""

import argparse
import importlib
import random
import subprocess
import sys
from pathlib import Path

from fuzz import TARGETS


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; default all")
    parser.add_argument("--seconds", type=int, default=120, help="for each target (default 120)")
    parser.add_argument("--folder", type=Path, default=Path(".tools/fuzz"), help="for corpora and failures")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check one saved input, without atheris")
    asked = parser.parse_args()
    if unknown := set(asked.targets) - set(TARGETS):
        parser.error(f"{unknown.pop()} is not a target; use one of: {', '.join(TARGETS)}")
    if asked.replay:
        name = asked.targets[0] if asked.targets else asked.replay.name.partition("-")[0]
        importlib.import_module(f"fuzz.{name}").check(asked.replay.read_bytes())
    elif len(asked.targets) == 1:
        _fuzz(asked.targets[0], asked.seconds, asked.folder)
    else:
        # libFuzzer ends its process when it is done.
        again = [sys.executable, "-m", "fuzz", f"--seconds={asked.seconds}", f"--folder={asked.folder}"]
        if failed := [name for name in asked.targets or TARGETS if subprocess.call([*again, name])]:
            sys.exit(f"failed: {', '.join(failed)}; the inputs are in {asked.folder}")


def _fuzz(name, seconds, folder):
    try:
        import atheris
    except ImportError:
        sys.exit(f"atheris is missing; install it with: {sys.executable} -m pip install atheris")
    with atheris.instrument_imports(include=["inferslo"]):
        target = importlib.import_module(f"fuzz.{name}")
    from fuzz.mutations import mutated

    corpus, seeds = folder / name, list(target.seeds())
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, longest, seed):
        rng = random.Random(seed)
        return atheris.Mutate(data, longest) if rng.random() < 0.5 else mutated(data, rng, seeds)[:longest]

    flags = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={folder / name}-",
        "-max_len=8192",
        "-timeout=20",
    ]
    atheris.Setup(
        [sys.argv[0], str(corpus), "-verbosity=0", "-print_final_stats=1", *flags],
        target.check,
        custom_mutator=mutate,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
