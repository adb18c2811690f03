"""Following the hints that a command prints, as a user would: by pasting them."""

import json
import re
import shlex

_HINT = re.compile(r"\badd ((?:--(?:field|where) (?:'[^']*'|[^\s,;]+) ?)+)")


def hinted_flags(text):
    return [word for flags in dict.fromkeys(_HINT.findall(text)) for word in shlex.split(flags)]


def report_following_hints(cli, *arguments):
    """Return the report, and the flags that a refusal asked for. There is no third run."""
    done, flags = cli("report", *arguments, "--format", "json"), []
    if done.code:
        assert done.code == 2, done.err
        flags = hinted_flags(done.err)
        assert flags, done.err
        done = cli("report", *arguments, *flags, "--format", "json")
        assert done.code == 0, (flags, done.err)
    return json.loads(done.out), flags


def outcomes_of(report):
    return {outcome: count for outcome, count in report["outcomes"].items() if count}
