"""Where APIs state token counts. Generated from genai-prices' extractors by `make generate`: do not edit."""

PATHS = {
    "input_tokens": "input_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "cache_read_input_tokens": "cached_input_tokens",
    "cache_creation.ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    "output_tokens_details.thinking_tokens": "reasoning_tokens",
    "output_tokens": "output_tokens",
    "prompt_tokens": "input_tokens",
    "cached_tokens": "cached_input_tokens",
    "completion_tokens_details.reasoning_tokens": "reasoning_tokens",
    "completion_tokens": "output_tokens",
    "prompt_tokens_details.cached_tokens": "cached_input_tokens",
    "inputTokens": "input_tokens",
    "cacheReadInputTokens": "cached_input_tokens",
    "cacheWriteInputTokens": "cache_write_tokens",
    "outputTokens": "output_tokens",
    "prompt_tokens_details.cache_write_tokens": "cache_write_tokens",
    "input_tokens_details.cached_tokens": "cached_input_tokens",
    "input_tokens_details.cache_write_tokens": "cache_write_tokens",
    "output_tokens_details.reasoning_tokens": "reasoning_tokens",
    "input_token_details.cached_tokens": "cached_input_tokens",
    "billed_units.input_tokens": "input_tokens",
    "billed_units.output_tokens": "output_tokens",
    "tokens.input_tokens": "input_tokens",
    "tokens.output_tokens": "output_tokens",
    "reasoning_tokens": "reasoning_tokens",
    "promptTokenCount": "input_tokens",
    "cachedContentTokenCount": "cached_input_tokens",
    "candidatesTokenCount": "output_tokens",
    "thoughtsTokenCount": "reasoning_tokens",
    "toolUsePromptTokenCount": "extra_tokens",
    "total_input_tokens": "input_tokens",
    "total_output_tokens": "output_tokens",
    "citation_tokens": "extra_tokens",
    "input_tokens_details.cache_read_input_tokens": "cached_input_tokens",
    "cached_prompt_text_tokens": "cached_input_tokens",
}
"""The field that each path in a usage object belongs to."""

LISTS = {
    "cacheDetails": ("cache_write_1h_tokens", "ttl", "1h", "inputTokens"),
}
"""Counts that are in a list of objects: the field, the key and value that pick one, and its count's key."""

ON_TOP: dict[tuple[str, str], tuple[str, ...]] = {
    ("candidatesTokenCount", "thoughtsTokenCount"): (),
    ("completion_tokens", "citation_tokens"): (),
    ("completion_tokens", "completion_tokens_details.reasoning_tokens"): ("x-ai",),
    ("completion_tokens", "reasoning_tokens"): ("perplexity", "x-ai"),
    ("inputTokens", "cacheReadInputTokens"): (),
    ("inputTokens", "cacheWriteInputTokens"): (),
    ("input_tokens", "cache_creation_input_tokens"): (),
    ("input_tokens", "cache_read_input_tokens"): (),
    ("promptTokenCount", "toolUsePromptTokenCount"): (),
}
"""A count, one that it leaves out, and the providers for which that holds. With none, it always does."""
