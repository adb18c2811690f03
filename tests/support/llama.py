"""Real llama-server and real Ollama, serving SmolLM2-135M-Instruct as the model `smol`."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import TOOLS, conda_program, install_step, installing, python_program
from tests.support.processes import free_port, running

MODEL = "smol"

_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = [
    *("config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
]


@dataclass
class ModelServer:
    url: str
    """Without `/v1`."""
    process: subprocess.Popen
    log: Path
    """Standard output and standard error together."""


def _hub_program(name):
    return python_program(name, "gguf", "gguf==0.19.0", "huggingface_hub")


def model_folder():
    """Return the model as its makers publish it, downloading it the first time."""
    folder, partial = TOOLS / MODEL, TOOLS / f"{MODEL}.partial"
    with installing(MODEL):
        if not folder.exists():
            install_step(_hub_program("hf"), "download", _REPOSITORY, *_FILES, "--local-dir", partial)
            partial.rename(folder)
    return folder


def model_file():
    """Return the model as GGUF, converting it the first time."""
    model, partial = TOOLS / f"{MODEL}.gguf", TOOLS / f"{MODEL}.gguf.partial"
    with installing(model.name):
        if not model.exists():
            converter = Path(__file__).with_name("to_gguf.py")
            install_step(_hub_program("python"), converter, model_folder(), partial)
            partial.rename(model)
    return model


def llama_program():
    return conda_program("llama-server", "llama", "llama.cpp=9222=cpu*")


@contextmanager
def llama_server(folder, *arguments, slots=2, context=512, port=None):
    """`context` is the tokens that each slot holds. `arguments` join the command line."""
    port, log = port or free_port(), folder / "llama-server.log"
    command = [llama_program(), "-m", model_file()]
    command += ["--alias", MODEL, "--host", "127.0.0.1", "--port", port, "-c", slots * context, "-np", slots]
    # One thread, because two are slower on a busy machine.
    command += ["-t", 1, "--cache-ram", 0, "--metrics", "--offline", "--no-ui", *arguments]
    url = f"http://127.0.0.1:{port}"
    with running(command, log, f"{url}/health") as process:
        yield ModelServer(url, process, log)


@contextmanager
def ollama(folder, *, slots=1, context=512, port=None, **environment):
    """The model loads on the first request. `environment` joins the server's."""
    program = conda_program("ollama", "ollama", "ollama=0.24.0=cpu*")
    address, log, home = f"127.0.0.1:{port or free_port()}", folder / "ollama.log", folder / "ollama-home"
    home.mkdir(exist_ok=True)
    (home / "Modelfile").write_text(
        f"FROM {model_file()}\nPARAMETER num_thread 1\nPARAMETER num_ctx {context}\n"
    )
    settings = {"HOME": home, "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": 1, "OLLAMA_NUM_PARALLEL": slots}
    env = {**os.environ, **{name: str(value) for name, value in {**settings, **environment}.items()}}
    url = f"http://{address}"
    with running([program, "serve"], log, f"{url}/api/version", env=env) as process:
        made = subprocess.run([program, "create", MODEL], cwd=home, env=env, capture_output=True, text=True)
        assert made.returncode == 0, made.stderr[-2000:]
        yield ModelServer(url, process, log)
