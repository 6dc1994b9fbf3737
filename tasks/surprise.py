"""The colour that shows on a page how surprising a token is."""

#: A token whose probability is 10 to the minus this is shaded fully.
_DARKEST = 7


def surprise_colour(log10_prob: float) -> str:
    """Return a CSS colour that is clear for a certain token, and a deeper orange the less likely it is."""
    return f"rgba(244, 109, 67, {0.85 * min(max(0.0, -log10_prob) / _DARKEST, 1):.2f})"
