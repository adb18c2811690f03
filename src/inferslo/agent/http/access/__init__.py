"""Who may use the agent: tokens, host names and TLS."""

from inferslo.agent.http.access.gate import OPEN_PATHS, Gate, Refusal, gate_of, tls_options, warnings

__all__ = ["OPEN_PATHS", "Gate", "Refusal", "gate_of", "tls_options", "warnings"]
