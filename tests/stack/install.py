"""Installs what `make test-stack` needs, side by side. Tests install whatever this leaves out."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.llama import llama_program, model_file
from tests.support.needs import chromium_program, debian_program


def debian_programs():
    for name in ("prometheus", "prometheus-alertmanager", "nginx"):
        debian_program(name, name)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for job in [
            pool.submit(one) for one in (debian_programs, chromium_program, llama_program, model_file)
        ]:
            job.result()
