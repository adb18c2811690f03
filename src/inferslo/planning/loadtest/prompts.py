"""Prompts of a chosen length that no prefix cache has seen."""

import random

# Common enough to be one token each in the usual vocabularies.
_WORDS = """
    time year people way day man thing woman life child world school state family student group country
    problem hand part place case week company system program question work government number night point
    home water room mother area money story fact month lot right study book eye job word business issue
    side kind head house service friend father power hour game line end member law car city community
    name team minute idea body information back parent face level office door health person art war
    history party result change morning reason research girl moment air teacher force education foot
    """
_VOCABULARY = _WORDS.split()
_ASK = ". Write a very long story with these words."
_MIN_WORDS = 4


class Prompts:
    def __init__(self) -> None:
        # Never seeded: a second run would find the first one's prompts in the server's cache.
        self._chance = random.Random()
        self._extra_tokens = len(_ASK.split()) + 1

    def make(self, tokens: int) -> str:
        return " ".join(self._chance.choices(_VOCABULARY, k=self._words(tokens))) + _ASK

    def calibrate(self, asked: int, counted: float | None) -> None:
        """Learn what the server's chat template adds, from its count of one prompt."""
        if counted:
            self._extra_tokens = max(int(counted) - self._words(asked), 0)

    def _words(self, tokens: int) -> int:
        return max(tokens - self._extra_tokens, _MIN_WORDS)
