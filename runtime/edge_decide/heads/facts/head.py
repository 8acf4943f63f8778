"""The `facts` head: a cached row for each wording, with numbers as numbers.

Its network is written once, in `edge_decide_models.heads.facts.network`, and exported to the
graphs beside this file: one for what a layout settles, and one for each request's numbers. Training
lays out its inputs with the same functions.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.picture import GIST_ROWS
from edge_decide.encoders.session import OnnxSession
from edge_decide.heads.base import made_up_rows
from edge_decide.inputs.features import CODE_SCALE, Form, Item
from edge_decide.vectors import Floats, Indexes, Numbers, State

LAYOUT_GRAPH = Path(__file__).with_name("facts_layout.onnx")
LOGITS_GRAPH = Path(__file__).with_name("facts_logits.onnx")
MEMORY_GRAPH = Path(__file__).with_name("facts_memory_logits.onnx")
SETTLED = ("words", "pooling", "linked", "bias")
"""What the first graph hands to the second."""
INNER = 64
ATTENTION_HEADS = 4
ANCHOR = Form((), (0,))
"""The first fact of every situation, so that the options always have one to attend to."""


def _shapes() -> dict[str, tuple[int, ...]]:
    layers: dict[str, tuple[int, ...]] = {"words": (INNER, WIDTH), "link_vector": (INNER, 1)}
    layers |= {"norm": (INNER,), "score": (1, INNER)}
    for mixer in ("within_item", "among_facts", "after_facts", "after_options"):
        layers[f"{mixer}.norm"] = (INNER,)
        layers |= {f"{mixer}.up": (2 * INNER, INNER), f"{mixer}.down": (INNER, 2 * INNER)}
    for attention in ("to_facts", "to_options"):
        layers |= {f"{attention}.norm_{side}": (INNER,) for side in ("asking", "told")}
        layers |= {f"{attention}.{n}": (INNER, INNER) for n in ("query", "key", "value", "out")}
    shapes = {f"head.{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"head.{name}.bias": shape[:1] for name, shape in layers.items()}
    return shapes | {"head.link_bias": (ATTENTION_HEADS, 1, 1)}


SHAPES = _shapes()
"""The network's tensors in a bundle."""
MEMORY_SHAPES = {
    **{f"head.memory.{name}": (INNER,) for name in ("norm.weight", "norm.bias", "recall.bias")},
    **{f"head.memory.cell.weight_{side}": (3 * INNER, INNER) for side in ("ih", "hh")},
    **{f"head.memory.cell.bias_{side}": (3 * INNER,) for side in ("ih", "hh")},
    "head.memory.recall.weight": (INNER, INNER),
}
BLANK = np.zeros((1, INNER), np.float32)
"""The state of a memory that holds nothing."""
_OF_LAYOUT = ("head.words.", "head.link_")


class Scales(Struct, frozen=True):
    """Each scale is a line through learned vectors at its knots. One axis holds them all."""

    low: Numbers
    span: Numbers
    knots: Numbers
    rows: Numbers
    """Each knot's row in the table of vectors."""

    def of(self, scales: Indexes) -> "Rulers":
        is_code = scales == CODE_SCALE
        low, span = np.append(self.low, 0)[scales], np.append(self.span, 1)[scales]
        return Rulers(
            self, low, span, 2 * scales.astype(np.float64), is_code if is_code.any() else None
        )


class Rulers(Struct, frozen=True):
    """The scale of each of a layout's numbers."""

    axis: Scales
    low: Numbers
    span: Numbers
    start: Numbers
    is_code: NDArray[np.bool_] | None

    def places(self, numbers: Numbers) -> Numbers:
        """In the table of vectors, where a number lies between two rows."""
        shares = np.minimum(np.maximum((numbers - self.low) / self.span, 0), 1)
        places: Numbers = np.interp(shares + self.start, self.axis.knots, self.axis.rows)
        return places if self.is_code is None else np.where(self.is_code, numbers, places)


class Layout(Struct, frozen=True):
    """A request but for its numbers. An item's code is a weighted sum of rows of the table."""

    forms: tuple[Form, ...]
    """The situation's items, then each option's."""
    starts: Indexes
    """Where each option's items start."""
    names: Indexes
    scales: Indexes
    owners: Indexes
    """The item of each name, then of each number's knot below, then of each one's knot above."""

    @classmethod
    def of(cls, forms: tuple[Form, ...], starts: Sequence[int]) -> "Layout":
        of_names = [at for at, form in enumerate(forms) for _ in form.names]
        of_numbers = [at for at, form in enumerate(forms) for _ in form.scales]
        return cls(
            forms,
            np.array(starts, np.intp),
            np.array([name for form in forms for name in form.names], np.intp),
            np.array([scale for form in forms for scale in form.scales], np.intp),
            np.array(of_names + of_numbers * 2, np.intp),
        )

    def members(self) -> Floats:
        """[options, items]: 1 where the item is part of the option."""
        option = np.searchsorted(self.starts, np.arange(len(self.forms)), side="right") - 1
        return np.array(option == np.arange(len(self.starts))[:, None], np.float32)

    def terms(self, numbers: Numbers, scales: Scales) -> tuple[Indexes, Floats]:
        """The table's rows and their weights, in the order of `owners`."""
        places = scales.of(self.scales).places(numbers)
        below = places.astype(np.intp)
        beyond = places - below
        weights = np.concatenate([np.ones(len(self.names)), 1 - beyond, beyond], dtype=np.float32)
        return np.concatenate([self.names, below, below + 1]), weights


def flattened(
    situation: Sequence[Item], options: Sequence[Sequence[Item]]
) -> tuple[tuple[Form, ...], tuple[int, ...], Numbers]:
    """The forms, where each option's start, and all the numbers."""
    items, starts = [(ANCHOR, ()), *situation], []
    for option in options:
        starts.append(len(items))
        items += option
    numbers = np.array([number for _, numbers in items for number in numbers], np.float64)
    return tuple([form for form, _ in items]), tuple(starts), numbers


class Inputs(Struct, frozen=True):
    """A layout, with all worked out that its numbers do not change."""

    rulers: Rulers
    tensors: dict[str, Floats]

    def with_room(self, count: int) -> "Inputs":
        """For a frame's rows, as `facts_head.beside_frame` makes room in training."""
        tensors = dict(self.tensors)
        for name, axis in (("owns", 0), ("members", 1), ("pooling", 1), ("bias", 2)):
            ends = [(0, count * (at == axis)) for at in range(tensors[name].ndim)]
            tensors[name] = np.pad(tensors[name], ends)
        tensors["pooling"][:, -count:][:, :GIST_ROWS] = GIST_ROWS**-0.5
        return Inputs(self.rulers, tensors)

    def with_frame(self, rows: Floats) -> "Inputs":
        words = np.concatenate([self.tensors["words"], rows])
        return Inputs(self.rulers, self.tensors | {"words": words})

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes + 200 for each in self.tensors.values()) + 4 * self.rulers.low.nbytes


class FactsHead:
    def __init__(self, weights: Mapping[str, NDArray[Any]], *, memory: bool = False) -> None:
        self._has_memory = memory
        self._table: Floats = weights["table"]
        self._rises = np.diff(self._table, axis=0)
        self._scales = Scales(*[weights[f"scales.{name}"] for name in Scales.__struct_fields__])
        shapes = SHAPES | MEMORY_SHAPES if memory else SHAPES
        network = {name: weights[name].reshape(shape) for name, shape in shapes.items()}
        first = {name: network.pop(name) for name in SHAPES if name.startswith(_OF_LAYOUT)}
        self._layout = OnnxSession(LAYOUT_GRAPH, weights=first)
        graph = MEMORY_GRAPH if memory else LOGITS_GRAPH
        self._logits = OnnxSession(graph, weights=network, keep_memory=True)

    def inputs(self, layout: Layout, rows: Floats) -> Inputs:
        """`rows` has each item's wording."""
        members = layout.members()
        settled = self._layout.run_all(rows=rows, option_rows=rows[layout.starts], members=members)
        tensors = dict(zip(SETTLED, settled, strict=True))
        of_names, of_numbers = np.split(layout.owners, [len(layout.names)])
        np.add.at(tensors["words"], of_names, self._table[layout.names])
        owns = np.arange(len(rows))[:, None] == of_numbers[: len(layout.scales)]
        tensors |= {"members": members, "owns": owns.astype(np.float32)}
        return Inputs(self._scales.of(layout.scales), tensors)

    def logits(self, inputs: Inputs, numbers: Numbers, state: State) -> tuple[list[float], State]:
        """With the next state."""
        places = inputs.rulers.places(numbers)
        below = places.astype(np.intp)
        vectors = self._rises.take(below, axis=0)
        vectors *= (places - below).astype(np.float32)[:, None]
        vectors += self._table.take(below, axis=0)
        if not self._has_memory:
            return self._logits.run(vectors=vectors, **inputs.tensors).tolist(), None
        held = BLANK if state is None else state
        logits, state = self._logits.run_all(vectors=vectors, state=held, **inputs.tensors)
        return logits.tolist(), state.copy()  # the copy holds none of the session's memory

    def known_logits(self) -> tuple[float, ...]:
        scales = tuple(range(min(len(self._scales.low), 3)))
        layout = Layout.of((ANCHOR, Form((), (1,), scales), *[ANCHOR] * 6), range(5, 8))
        numbers = (self._scales.low + self._scales.span / 3)[: len(scales)]
        inputs = self.inputs(layout, made_up_rows() * (8 / WIDTH) ** 0.5)
        return tuple(self.logits(inputs, numbers, made_up_rows()[:1, :INNER])[0])
