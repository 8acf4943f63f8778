"""How a failed sensor shows itself: in a word, or in a number that no reading would be."""

import re

_ALWAYS = r"[-+]?(?:[qs]?nan(?:\(\w*\))?|inf(?:inity)?|∞|1\.#\w+)|#n/?[av]|#[\w/]+[!?]|null|ovf"
_ALONE = rf"{_ALWAYS}|err|ovl|---+"

NO_NUMBER = re.compile(_ALWAYS, re.IGNORECASE)
"""What C, Arduino, Windows and spreadsheets print in place of a number."""
NO_READING = re.compile(_ALONE, re.IGNORECASE)
"""Also what a display shows for one. A model may have been trained on it as a state."""
NO_READING_AMONG_NUMBERS = re.compile(
    rf"{_ALONE}|[-\u2013\u2014?*#]+|n/?a|n\.a\.|none|nil|missing|bad|error|overflow", re.IGNORECASE
)
"""Elsewhere, "error" or "none" is news."""

FAILURE_CODES = frozenset(
    [-1, -127, -196.6, -99.9, -99.99, -999, 3276.7, -3276.8, 6553.5]
    + [-273.15, -242.02, 988.79, 1023.75, 2047.75]  # thermometers with an open or shorted probe
    + [
        sign * code
        for code in (999.9, 999.99, 6999, 7999, 9999, 9999.9, 99999, 999999)
        for sign in (1, -1)
    ]
    + [end for bits in (16, 32) for end in (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 2**bits - 1)]
)
FULL_SCALES = frozenset([-128, -99, 127, 255, 999, 1023, 4095])
"""Where a small register or display ends. Within a trained range these are ordinary numbers."""
