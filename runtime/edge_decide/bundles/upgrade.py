"""The formats of a manifest, and what a bundle requires of the release that reads it.

Formats 1 to 5 each added fields, and a number stood for each feature. Format 6 lists what it
requires by name, so a new feature takes a name here and no new format.
"""

from collections.abc import Mapping
from typing import Any

from edge_decide.errors import ModelError, quoted
from edge_decide.heads import HEADS

FORMAT = 6
_FIELDS = ("memory", "vision", "history", "reader")
FEATURES = (*_FIELDS, "bursts", "two stages", "region")
"""What changes the answers, and not every release knows."""

_OLD_HEADS = {"text", "facts", "cross"}
_OLD_FORMATS = {3: _OLD_HEADS, 4: _OLD_HEADS | {"memory"}, 5: _OLD_HEADS | {"memory", "vision"}}


def upgraded(fields: Mapping[str, Any], place: object) -> dict[str, Any]:
    """The stored fields of any format, as today's `Manifest` takes them."""
    if fields["format"] not in range(1, FORMAT + 1):
        cause = f"has bundle format {quoted(fields['format'])}"
        raise _too_new(f"{place} {cause}, and this release reads formats up to {FORMAT}")
    listed = {**_lists_of(fields), **fields}
    if fields.get("general"):  # the reader stands in for the word rules, and all else is kept
        listed["reader"] = "any"
    head, requires = listed.get("head"), listed["requires"]
    if not isinstance(head, str) or head in FEATURES or isinstance(requires, str):
        raise ValueError("it needs a head, and a list of what it requires")
    if unknown := sorted({head, *requires} - {*HEADS, *FEATURES}):
        raise _too_new(f"{place} requires {quoted(unknown)}, which this release does not have")
    return listed


def described(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The format, inputs and requirements of a new manifest.

    A model's id hashes its format, so one that an old format can describe keeps that number.
    """
    lists = _lists_of(fields)
    old = (number for number, known in _OLD_FORMATS.items() if known >= {*lists["requires"]})
    return {"format": next(old, FORMAT) if fields["tokenizer"] else FORMAT, **lists}


def _lists_of(fields: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    parts = {"text": "tokenizer", "facts": "schema", "pictures": "vision"}
    facts = (fields.get("schema") or {}).get("situation", {}).values()
    bursts = ["bursts"] * any(fact.get("kind") == "burst" for fact in facts)
    stages = ["two stages"] * ("gates" in (fields.get("calibration") or ()))
    features = [*filter(fields.get, _FIELDS), *bursts, *stages]
    features += ["region"] * ("region" in (fields.get("vision") or ()))
    return {
        "inputs": tuple(name for name, part in parts.items() if fields.get(part)),
        "requires": (fields.get("head", ""), *features),
    }


def _too_new(cause: str) -> ModelError:
    return ModelError("bundle_mismatch", f"{cause}. Upgrade edge-decide")
