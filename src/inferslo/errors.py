"""The one error that users are meant to see."""


class UsageError(Exception):
    """Unusable input or configuration. The message names the place, the cause and the fix.

    The command line prints it without a traceback and exits 2.
    """
