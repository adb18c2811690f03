"""The one rule for how a request ended. Logs, spans, probes and `instrument` all call `classify`."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from inferslo.instrument import meanings
from inferslo.instrument.meanings import CANCELLED, ERROR, FAILURES, OK, OOM, Verdict

Statuses = Mapping[str, str]
"""A user's own outcomes for some codes and words. The keys have been through `fold`."""

_DEFAULTS: Statuses = MappingProxyType({})
_CODE = re.compile(r"(?:http[ _]?)?([1-5])(\d\d|xx)(?:\.0+)?(?:[ :]|$)", re.I | re.ASCII)
_QUOTED_CODE = re.compile(r"(?:code|status|http)\W{1,3}([45]\d\d)\b", re.I | re.ASCII)
_CLASS_PATH = re.compile(r"\A(?:\w+\.)+(?=\w+\Z)", re.ASCII)
_PUNCTUATION = re.compile(r"[\W_]+")
_WORD = re.compile(r"\w+")
_NO_ERROR = frozenset(
    (
        *("", "0", "false", "no", "ok", "success", "none", "null", "nil", "noerror"),
        *("nan", "nonetypenone"),  # An empty cell from pandas, and Python's traceback of no exception.
    )
)
_UPSTREAM_KINDS = {"auth": "upstream_auth", "not_found": "upstream_not_found"}
_ENDS = 2000
"""How much is read at each end of a long error: a traceback's cause comes last."""


def classify(
    status: str = "",
    *errors: str,
    failed: bool = False,
    finish_reason: str = "",
    grpc_status: str = "",
    response_flags: str = "",
    method: str = "",
    from_upstream: bool = False,
    caller_waiting: bool = False,
    statuses: Statuses = _DEFAULTS,
) -> Verdict:
    """Return how a request ended. Anything that is not known is empty.

    `status` is a word or an HTTP code. `errors` are codes, types and messages, the most exact first.
    `failed` says that it did not succeed, for a reason that only the other arguments can give.
    `from_upstream` says that a gateway, which chose the key and the model, got this answer from its upstream.
    `caller_waiting` says that the caller received this answer, and so had not cancelled.
    """
    if status == "0" and response_flags:  # Envoy sent no reply, and its flags say why.
        status, failed = "", meanings.ENVOY_FLAGS.keys().isdisjoint(response_flags.split(","))
    stated = (of_status(status, statuses) or ERROR) if status else None
    if grpc_status and stated in (None, OK):
        name = fold(_CLASS_PATH.sub("", grpc_status))  # Python prints `StatusCode.OK`.
        stated = of_status(meanings.GRPC_CODES.get(name, "500"), statuses)
    named = [text for text in map(_abridged, errors) if names_error(text, statuses)]
    told = [verdict for text in named if (verdict := _of_error(text, statuses))]
    finished = _of_finish_reason(finish_reason, statuses)

    if stated is None or stated == OK:
        verdict = next(iter(told), None) or finished or (ERROR if named or failed else OK)
    elif fold(status) in meanings.VAGUE_WORDS and fold(status) not in statuses:
        # A message alone never excuses a stated failure: CUDA also says "invalid argument".
        codes = (of_status(text, statuses) for text in named if _CODE.fullmatch(text))
        verdict = next(filter(None, codes), None) or next((v for v in told if v.outcome in FAILURES), stated)
    else:
        verdict = stated
    verdict = _with_messages(verdict, told, named)
    verdict = _with_flags(verdict, response_flags, method)

    if from_upstream and verdict.error_kind in _UPSTREAM_KINDS and not is_guess(method, status):
        return Verdict("error", _UPSTREAM_KINDS[verdict.error_kind])
    if caller_waiting and verdict == CANCELLED:
        verdict = ERROR
    if verdict.outcome == "error" and verdict.error_kind in ("", "connection_reset") and is_accepted(status):
        return meanings.BROKEN_STREAM if not grpc_status or response_flags.strip("-") else verdict
    return verdict


def of_status(text: str, statuses: Statuses = _DEFAULTS) -> Verdict | None:
    """Return what a status means on its own, or None if it is unknown."""
    text = _abridged(text)
    if (word := fold(text)) in statuses:
        return Verdict(statuses[word])
    if word == "validationerror":
        return meanings.INVALID
    return _of_text(text, statuses)


def names_error(text: str, statuses: Statuses = _DEFAULTS) -> bool:
    """Say whether the value of an error field is one: loggers also write `none`, 0 or 200 there."""
    if len(text) > 40:
        return True
    word = fold(text)
    if word in statuses:
        return statuses[word] != "ok"
    return word not in _NO_ERROR and not (_CODE.fullmatch(text) and of_status(text, statuses) == OK)


def is_accepted(status: str) -> bool:
    """Say whether a status is an HTTP code of success, which a stream sends before its first token."""
    return (code := _CODE.match(status)) is not None and code[1] == "2"


def is_guess(method: str, status: str) -> bool:
    """Say whether a call looks like a scanner trying paths. Inference is posted."""
    return method not in ("", "POST") and status == "404"


def fold(status: str) -> str:
    """Return a word without case and punctuation, except for the sign of a code."""
    return ("-" if status[:1] == "-" and status[1:2].isdigit() else "") + _PUNCTUATION.sub(
        "", status.casefold()
    )


def _abridged(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[: _ENDS - 1]} {text[-_ENDS:]}"


def _of_text(text: str, statuses: Statuses) -> Verdict | None:
    if known := meanings.WORDS.get(fold(_CLASS_PATH.sub("", text))):
        return known
    code = _CODE.match(text)
    phrase = None if code and code.end() == len(text) else meanings.of_phrase(text.lower())
    if not code or phrase == OOM:
        return phrase
    names = (code[1] + code[2].lower(), code[1] + "xx")
    if remapped := next(filter(None, map(statuses.get, names)), None):
        return Verdict(remapped)
    return meanings.CODES.get(names[0]) or meanings.CODES[names[1]]


def _of_error(text: str, statuses: Statuses) -> Verdict | None:
    """Return None for an error that says no more than that there was one."""
    if (word := fold(text)) in statuses:
        return Verdict(statuses[word])
    verdict = None if word in meanings.VAGUE_WORDS else _of_text(text, statuses)
    if verdict == OK:  # "true" is a good status and a bad error, and "200 retries failed" is not a code.
        verdict = meanings.of_phrase(text.lower())
    if verdict is None and (quoted := _QUOTED_CODE.search(text, 0, 100)):
        return of_status(quoted[1], statuses)
    return verdict


def _of_finish_reason(text: str, statuses: Statuses) -> Verdict | None:
    """The text may list a reason for each choice."""
    for word in map(fold, _WORD.findall(text[:200])):
        verdict = Verdict(statuses[word]) if word in statuses else meanings.FINISH_REASONS.get(word)
        if verdict and verdict != OK:
            return verdict
    return None


def _with_messages(verdict: Verdict, told: Sequence[Verdict], named: Sequence[str]) -> Verdict:
    """Let the messages add a kind, or show that the engine died whatever the status was."""
    if verdict.outcome == "invalid":
        # A refusal may quote the prompt, so only an engine's own words count here.
        text = " ".join(named).lower()
        if meanings.says(meanings.GPU_OUT_OF_MEMORY, text):
            return OOM
        if meanings.says(meanings.ENGINE_CRASH, text):
            return meanings.CRASH
    elif OOM in told:
        return OOM
    side = FAILURES if verdict.outcome in FAILURES else (verdict.outcome,)
    kinds = (other.error_kind for other in (verdict, *told) if other.outcome in side)
    return Verdict(verdict.outcome, next(filter(None, kinds), ""))


def _with_flags(verdict: Verdict, response_flags: str, method: str) -> Verdict:
    """Envoy's flags outrank its code, since a stream that breaks has already sent its 200."""
    if len(response_flags) < 2:
        return verdict
    raised = response_flags[:100].split(",")
    flagged = next((found for flag, found in meanings.ENVOY_FLAGS.items() if flag in raised), None)
    if flagged is None or verdict == OOM or (flagged == meanings.NO_ROUTE and is_guess(method, "404")):
        return verdict
    # A caller who leaves after a failure or a refusal does not undo it.
    return verdict if flagged == CANCELLED and verdict.outcome in (*FAILURES, "invalid") else flagged
