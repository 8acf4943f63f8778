"""The table of heads. A head turns a situation and its options into one logit for each option."""

import pkgutil

from edge_decide.heads.base import Head

HEADS = {
    "text": "edge_decide.heads.text.head:HEAD",
    "words": "edge_decide.heads.words.head:HEAD",
    "table": "edge_decide.heads.table.head:HEAD",
    "photo": "edge_decide.heads.photo.head:HEAD",
    "facts": "edge_decide.heads.facts.scorer:HEAD",
    "cross": "edge_decide.heads.cross.head:HEAD",
    "normal": "edge_decide.heads.normal.head:HEAD",
    "surface": "edge_decide.heads.surface.head:HEAD",
    "vlm": "edge_decide.heads.vlm.head:HEAD",
}
"""By the name that bundles store. Where several could do, `train` takes the first."""


def head_named(name: str) -> Head:
    """Its module is imported only now, so a device loads no head that it does not use."""
    head: Head = pkgutil.resolve_name(HEADS[name])
    return head
