"""A fact as Modbus registers hold it. No I/O."""

import math
import struct
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from edge_decide.errors import LinkError, RequestError, quoted

Address = Annotated[int, Meta(ge=0, le=65535)]
"""As it is on the wire: from 0."""
Type = Literal["int16", "uint16", "int32", "uint32", "float32", "float64"]
_FORMATS = dict(
    zip(("int16", "uint16", "int32", "uint32", "float32", "float64"), "hHiIfd", strict=True)
)


class Register(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"\S")]
    register: Address
    type: Type
    scale: float = 1
    offset: float = 0
    """The fact is the register's number times the scale, plus the offset."""
    word_order: Literal["big", "little"] = "big"
    names: tuple[str, ...] = ()
    """For a state: the name of each number, from 0."""
    failed: float | None = None
    """The number that stands for a failed reading."""

    def __post_init__(self) -> None:
        if not (self.scale and math.isfinite(self.scale) and math.isfinite(self.offset)):
            raise _bad(f"{quoted(self.name)} has the scale {self.scale:g}. Give one such as 0.1")
        if self.addresses.stop > 2**16:
            raise _bad(f"{quoted(self.name)} ends past the last register. Move it")

    @property
    def addresses(self) -> range:
        return range(self.register, self.register + struct.calcsize(_FORMATS[self.type]) // 2)

    def read(self, words: Sequence[int]) -> float | str | None:
        """None is a failed reading."""
        ordered = words if self.word_order == "big" else words[::-1]
        [raw] = struct.unpack(f">{_FORMATS[self.type]}", struct.pack(f">{len(words)}H", *ordered))
        if raw == self.failed or not math.isfinite(raw):
            return None
        if self.names:
            return self.names[int(raw)] if raw in range(len(self.names)) else None
        # In decimals, so that 620 times 0.001 is the very number that a log's 0.62 is.
        exact = str(np.float32(raw)) if self.type == "float32" else repr(raw)
        if (self.scale, self.offset) == (1, 0):
            return float(exact)
        return float(Decimal(exact) * Decimal(repr(self.scale)) + Decimal(repr(self.offset)))

    def written(self, value: float | str) -> list[int]:
        """As a PLC would write it."""
        try:
            raw = self.names.index(str(value)) if self.names else float(value) - self.offset
            raw = raw if self.names else raw / self.scale
            data = struct.pack(f">{_FORMATS[self.type]}", raw if "f" in self.type else round(raw))
        except (ValueError, TypeError, OverflowError, struct.error):
            cause = f"the register of {quoted(self.name)} cannot hold {quoted(value)}"
            raise RequestError("bad_request", f"{cause}. Use another link") from None
        words = [*struct.unpack(f">{len(data) // 2}H", data)]
        return words if self.word_order == "big" else words[::-1]


def _bad(message: str) -> LinkError:
    return LinkError("bad_setting", message)
