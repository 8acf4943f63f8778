"""Which spellings of a name or a label mean the same."""

import re
import unicodedata

_PADDED_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def folded(text: str) -> str:
    """Letter case, spacing, `_` for a space and how an accent is encoded mean nothing."""
    return " ".join(unicodedata.normalize("NFC", text).replace("_", " ").casefold().split())


def label_spelling(label: str) -> str:
    """Nor does a spreadsheet's "2.0" for 2 make another label, or a full stop at its end."""
    whole = _PADDED_WHOLE_NUMBER.fullmatch(label.strip())
    return whole[1] if whole else folded(label.strip().rstrip(".!,;") or label)
