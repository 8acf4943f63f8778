"""The reader's network: DeBERTa-v3-xsmall as tuned for entailment, cut down to fit a device.

It differs from the published one in three ways. Words are lower case and in four bits. Distances
past `_REACH` count as that. The last layer computes only the first token, which is all we read.
"""

import json
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_decide.heads.reader import PAD, TAGS, Stance

BASE = "cross-encoder/nli-deberta-v3-xsmall"
REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
WIDTH, HEADS, LAYERS = 384, 6, 12
_WORDS = 50_000
_REACH = 32
_EPSILON = 1e-7
_STEP = 0.335
"""In standard deviations: the best spacing of 16 even levels for a normal variable."""
_CONTROL = ("[PAD]", "[CLS]", "[SEP]", "[UNK]")
_AFTER_A_WORD = (*".,?!:;')%-/", "t", "s", "re", "ll", "ve")
_CONTRADICTION, _ENTAILMENT, _NEUTRAL = range(3)


class Layer(nn.Module):
    """Attention also weighs each word against its distance to the other, from both sides."""

    def __init__(self) -> None:
        super().__init__()
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = (nn.LayerNorm(WIDTH, _EPSILON) for _ in range(2))
        shape = (HEADS, WIDTH // HEADS, 2 * _REACH)
        self.distance_keys, self.distance_queries = (nn.Parameter(torch.zeros(shape)) for _ in "kq")

    def forward(self, rows: Tensor, distances: Tensor, mask: Tensor, kept: int) -> Tensor:
        """Gives the first `kept` rows."""
        count, length = rows.shape[:2]
        parts = self.project(rows).view(count, length, 3, HEADS, -1).permute(2, 3, 0, 1, 4)
        queries, keys, values = parts.contiguous().unbind()
        places = distances.expand(HEADS, count, -1, -1)
        by_query = (queries.flatten(1, 2) @ self.distance_keys).view(HEADS, count, length, -1)
        by_key = (keys.flatten(1, 2) @ self.distance_queries).view(HEADS, count, length, -1)
        scores = queries @ keys.mT + by_query.gather(3, places) + by_key.gather(3, places.mT).mT
        shares = (scores[:, :, :kept] / (3 * WIDTH // HEADS) ** 0.5 + mask).softmax(-1)
        attended = (shares @ values).permute(1, 2, 0, 3).flatten(2)
        rows = self.first_norm(rows[:, :kept] + self.merge(attended))
        after: Tensor = self.second_norm(rows + self.narrow(functional.gelu(self.widen(rows))))
        return after


class Network(nn.Module):
    codes: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("codes", torch.zeros(_WORDS, WIDTH // 2, dtype=torch.uint8))
        self.register_buffer("centre", torch.zeros(WIDTH))
        self.register_buffer("spread", torch.zeros(WIDTH))
        self.norm = nn.LayerNorm(WIDTH, _EPSILON)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.pool, self.judge = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, len(Stance))
        self.mark = nn.Linear(WIDTH, len(TAGS))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of each text's stances, and of each token's tags."""
        packed = self.codes[tokens].float()
        high = (packed / 16).floor()
        rows = self.norm(torch.cat([high, packed - 16 * high], -1) * self.spread + self.centre)
        length = tokens.shape[1]
        places = torch.arange(length)
        distances = (places[:, None] - places).clamp(-_REACH, _REACH - 1) + _REACH
        mask = (tokens == PAD)[:, None] * -1e4
        *layers, last = self.layers
        for layer in layers:
            rows = layer(rows, distances, mask, length)
        first = last(rows, distances, mask, 1)[:, 0]
        return self.judge(functional.gelu(self.pool(first))).float(), self.mark(rows).float()


def pretrained() -> tuple[Network, bytes]:
    """The published model in our form, and the `tokenizer.json` that goes with it."""
    from huggingface_hub import hf_hub_download

    weights, tokenizer = (
        Path(hf_hub_download(BASE, name, revision=REVISION))
        for name in ("model.safetensors", "tokenizer.json")
    )
    published = safetensors.torch.load_file(weights)
    rows = _vocabulary([piece for piece, _ in json.loads(tokenizer.read_bytes())["model"]["vocab"]])
    table = published["deberta.embeddings.word_embeddings.weight"][list(rows.values())]
    network = Network()
    network.load_state_dict(network.state_dict() | _four_bits(table) | _renamed(published))
    return network, _tokenizer_json(list(rows))


def _vocabulary(pieces: list[str]) -> dict[str, int]:
    """The published row for each of our word pieces. The commonest pieces come first there."""
    row_of = {piece: row for row, piece in enumerate(pieces)}
    rows = {piece: row_of[piece] for piece in (*_CONTROL, *_AFTER_A_WORD)}
    for mark in (*string.punctuation, *string.ascii_lowercase, *string.digits, "°"):
        rows.setdefault(mark, row_of.get(f"▁{mark}") or row_of[mark])
        rows[f"##{mark}"] = row_of[mark]
    for row, piece in enumerate(pieces):
        word = piece.removeprefix("▁")
        is_name = word != word.lower()
        if not (word.isascii() and word.isalnum()) or (is_name and (word == piece or row > 12_000)):
            continue
        rows.setdefault(
            ("##" + word) if word == piece else word.lower(), row_of.get(piece.lower(), row)
        )
        if len(rows) == _WORDS:
            break
    return rows


def _four_bits(table: Tensor) -> dict[str, Tensor]:
    """A row's own mean and size need not be kept, since the first step takes them away."""
    table = functional.layer_norm(table, (WIDTH,))
    spread = table.std(0) * _STEP
    centre = table.mean(0) - 7.5 * spread
    high, low = ((table - centre) / spread).round().clamp(0, 15).to(torch.uint8).chunk(2, 1)
    return {"codes": 16 * high + low, "centre": centre, "spread": spread}


def _renamed(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def both(ours: str, *theirs: str) -> dict[str, Tensor]:
        return {
            f"{ours}.{part}": torch.cat([published[f"{name}.{part}"] for name in theirs])
            for part in ("weight", "bias")
        }

    state = both("norm", "deberta.embeddings.LayerNorm") | both("pool", "pooler.dense")
    rows = [_NEUTRAL, _ENTAILMENT, _CONTRADICTION, _NEUTRAL, _NEUTRAL]
    state |= {name: tensor[rows] for name, tensor in both("judge", "classifier").items()}
    state["judge.bias"][Stance.LATER :] -= 3
    norm = both("", "deberta.encoder.LayerNorm")
    distances = published["deberta.encoder.rel_embeddings.weight"][256 - _REACH : 256 + _REACH]
    distances = functional.layer_norm(distances, (WIDTH,), norm[".weight"], norm[".bias"], _EPSILON)
    for number in range(LAYERS):
        ours, theirs = f"layers.{number}", f"deberta.encoder.layer.{number}"
        projections = [f"{theirs}.attention.self.{n}_proj" for n in ("query", "key", "value")]
        state |= both(f"{ours}.project", *projections)
        for name, other in (
            ("merge", "attention.output.dense"),
            ("first_norm", "attention.output.LayerNorm"),
            ("widen", "intermediate.dense"),
            ("narrow", "output.dense"),
            ("second_norm", "output.LayerNorm"),
        ):
            state |= both(f"{ours}.{name}", f"{theirs}.{other}")
        for name, projection in zip(("queries", "keys"), projections, strict=False):
            projected = functional.linear(distances, *both("", projection).values())
            state[f"{ours}.distance_{name}"] = projected.view(2 * _REACH, HEADS, -1).permute(
                1, 2, 0
            )
    return state


def _tokenizer_json(pieces: list[str]) -> bytes:
    """Longest-match pieces, as for the encoder. For whole words they are the published ones."""
    flags = dict.fromkeys(
        ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"), True
    )
    file: dict[str, Any] = {
        "normalizer": {"type": "BertNormalizer", **flags},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: token for token, piece in enumerate(pieces)},
        },
    }
    return json.dumps(file, separators=(",", ":")).encode()
