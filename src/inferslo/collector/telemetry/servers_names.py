"""What each model server calls its figures."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from inferslo.catalogue import Spec
from inferslo.catalogue import servers as ours
from inferslo.config.servers import ServerKind


class Replies(Struct, frozen=True):
    """A counter of HTTP replies, and its labels."""

    name: str
    path_label: str
    status_label: str


class Dialect(Struct, frozen=True):
    names: Mapping[Spec, tuple[str, ...]]
    """The server's names for each of ours, newest first. The first that is on the page counts."""
    moving: tuple[str, ...]
    """What changes during a request. A server that shows none of these is judged by completions alone."""
    model_label: str = "model_name"
    engine_label: str = ""
    skipped: Mapping[str, str] = {}
    """Series that count failures, as a pattern for the value of a label."""
    finished: tuple[str, ...] = ()
    """What counts a call once whatever its `n`, where the completed requests do not."""
    replies: Replies | None = None

    def skips(self, labels: Mapping[str, str]) -> bool:
        return any(re.fullmatch(values, labels.get(label, "")) for label, values in self.skipped.items())

    def all_names(self) -> Iterator[str]:
        yield from self.moving
        for names in self.names.values():
            yield from names


# Triton is first, because its vLLM backend shows some of vLLM's names as well.
DIALECTS: dict[ServerKind, Dialect] = {
    "triton": Dialect(
        {
            ours.QUEUE_DEPTH: ("nv_inference_pending_request_count",),
            ours.COMPLETED: ("nv_inference_request_success",),
            ours.INPUT_TOKENS: ("vllm:prompt_tokens_total",),
            ours.OUTPUT_TOKENS: ("vllm:generation_tokens_total",),
        },
        moving=("vllm:generation_tokens_total",),
        model_label="model",
    ),
    "vllm": Dialect(
        {
            ours.QUEUE_DEPTH: ("vllm:num_requests_waiting",),
            ours.RUNNING: ("vllm:num_requests_running",),
            ours.KV_CACHE: ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),
            ours.PREEMPTIONS: ("vllm:num_preemptions_total",),
            ours.INPUT_TOKENS: ("vllm:prompt_tokens_total",),
            ours.OUTPUT_TOKENS: ("vllm:generation_tokens_total",),
            ours.COMPLETED: ("vllm:request_success_total",),
            ours.STEPS: ("vllm:iteration_tokens_total_count",),
        },
        moving=("vllm:generation_tokens_total",),
        engine_label="engine",
        skipped={"finished_reason": "abort|error"},
        finished=("vllm:request_params_n_count",),
        replies=Replies("http_requests_total", "handler", "status"),
    ),
    "sglang": Dialect(
        {
            ours.QUEUE_DEPTH: ("sglang:num_queue_reqs",),
            ours.RUNNING: ("sglang:num_running_reqs",),
            ours.KV_CACHE: ("sglang:token_usage",),
            ours.PREEMPTIONS: ("sglang:num_retracted_requests_total",),
            ours.INPUT_TOKENS: ("sglang:prompt_tokens_total",),
            ours.OUTPUT_TOKENS: ("sglang:generation_tokens_total",),
            ours.COMPLETED: ("sglang:num_requests_total",),
        },
        # Its token counters wait for the request's end, but the scheduler reports every few dozen steps.
        moving=("sglang:realtime_tokens_total", "sglang:gen_throughput", "sglang:num_used_tokens"),
        replies=Replies("sglang:http_responses_total", "endpoint", "status_code"),
    ),
    "tgi": Dialect(
        {
            ours.QUEUE_DEPTH: ("tgi_queue_size",),
            ours.RUNNING: ("tgi_batch_current_size",),
            ours.INPUT_TOKENS: ("tgi_request_input_length_sum",),
            ours.OUTPUT_TOKENS: ("tgi_request_generated_tokens_sum",),
            ours.COMPLETED: ("tgi_request_success",),
            ours.STEPS: ("tgi_batch_inference_count",),
        },
        moving=("tgi_batch_inference_count",),
    ),
    "llama-server": Dialect(
        {
            ours.QUEUE_DEPTH: ("llamacpp:requests_deferred",),
            ours.RUNNING: ("llamacpp:requests_processing",),
            ours.KV_CACHE: ("llamacpp:kv_cache_usage_ratio",),
            ours.INPUT_TOKENS: ("llamacpp:prompt_tokens_total",),
            ours.OUTPUT_TOKENS: ("llamacpp:tokens_predicted_total",),
            ours.STEPS: ("llamacpp:n_decode_total",),
        },
        moving=("llamacpp:n_decode_total",),
    ),
}

ON_ARRIVAL = ("tgi_request_input_length_sum",)
"""Counted as a request is accepted, so it goes on moving while the model is stuck."""
