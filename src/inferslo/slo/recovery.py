"""Evidence that an incident is over. Every test is a function of windowed counts alone."""

from collections.abc import Sequence

import numpy as np

from inferslo.records import Mask
from inferslo.slo.timeline import View

MARGIN = 3.3
"""Between the square roots of expected and seen bad requests: 0 seen of 11 expected, or 1 of 19."""

MAX_SHARE = 0.999
"""Short of 1, at which a single good request would prove a drop."""

MIN_ARRIVING = 5
"""This many requests in a window show that traffic still arrives."""

MIN_STEADY = 20
"""After this many requests, a silence means that the traffic stopped."""


def dropped(view: View, windows: Sequence[int], window: int, threshold: float) -> Mask:
    """Return where `window` holds far fewer bad requests than chance could explain.

    It is compared with `threshold`, and with the time before it in the next two of `windows`.
    The square root of a count varies by about a half whatever its size, so one margin suits any traffic.
    """
    bad, total = view.bad[window], view.total[window]
    before = np.full(view.cases, threshold)
    for longer in [longer for longer in windows if longer > window][:2]:
        # Dividing at the window's midpoint approximates drawing its requests without replacement.
        share = (view.bad[longer] - bad) / np.maximum(view.total[longer] - total / 2, 1)
        before = np.maximum(before, share)
    expected = -total * np.log1p(-np.minimum(before, MAX_SHARE))
    return np.asarray(np.sqrt(expected) > np.sqrt(bad) + MARGIN)


def faded(view: View, windows: Sequence[int], calm_share: float) -> Mask:
    """Return where nothing bad has happened for long enough, in traffic too thin to prove a drop."""
    shortest, longer, longest = windows
    # An incident that reaches back beyond `longer` may be a thin and steady one, with long lulls.
    brief = view.bad[longest] - view.bad[longer] <= calm_share * (view.total[longest] - view.total[longer])
    over = brief & (view.bad[shortest] == 0) & (view.total[shortest] >= MIN_ARRIVING) | (
        view.bad[longest] == 0
    )
    # A silence proves nothing in sparse traffic. After steady traffic, it means that the traffic stopped.
    for window, around in ((shortest, longer), (longer, longest)):
        over |= (view.total[window] == 0) & (view.total[around] >= MIN_STEADY)
    return np.asarray(over)
