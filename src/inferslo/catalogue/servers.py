"""Model servers

One set of names for vLLM, SGLang, TGI, llama-server and Triton. A series is absent where the server has no
such figure, and `model` is empty where it names none. Several engines of one model are added up.
"""

from inferslo.catalogue import Spec

_BY_MODEL = ("server", "model")

INFO = Spec("inferslo_server_info", "gauge", ("server", "kind"), "Always 1.")
QUEUE_DEPTH = Spec("inferslo_server_queue_depth", "gauge", _BY_MODEL, "Requests waiting to be started.")
RUNNING = Spec("inferslo_server_running_requests", "gauge", _BY_MODEL, "Requests being worked on.")
KV_CACHE = Spec(
    "inferslo_server_kv_cache_usage_ratio",
    "gauge",
    _BY_MODEL,
    "The share of the KV cache in use, in the fullest engine.",
)
PREEMPTIONS = Spec(
    "inferslo_server_preemptions_total", "counter", _BY_MODEL, "Requests set aside for lack of KV cache."
)
INPUT_TOKENS = Spec("inferslo_server_input_tokens_total", "counter", _BY_MODEL, "Prompt tokens processed.")
OUTPUT_TOKENS = Spec(
    "inferslo_server_output_tokens_total",
    "counter",
    _BY_MODEL,
    "Tokens generated. Only vLLM counts them before their request ends.",
)
COMPLETED = Spec(
    "inferslo_server_completed_requests_total", "counter", _BY_MODEL, "Requests that the server finished."
)
STEPS = Spec(
    "inferslo_server_steps_total",
    "counter",
    _BY_MODEL,
    "Passes through the model. It moves during a request, so it shows progress that tokens may not.",
)
STALLED = Spec(
    "inferslo_server_stalled_seconds",
    "gauge",
    ("server",),
    "For how long the server has had work without progress, or has left its metrics page unanswered.",
)
