"""Other deciders on the same requests, each called as its own documentation shows."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np

from edge_decide.bundles import stock
from edge_decide.bundles.bundle import Bundle, read_bundle
from edge_decide.encoders.base import FLOAT_BACKEND
from edge_decide.encoders.session import runtime
from edge_decide.encoders.spans import option_text
from edge_decide.errors import ModelError
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import parse_request
from edge_decide.vectors import Floats
from edge_decide_bench.latency.plan import Trial
from edge_decide_bench.latency.timing import Prepare, Response
from edge_decide_bench.latency.workloads.built_in import Query, Workload

PACKAGES = ("fastembed", "sentence_transformers", "simthinkd", "sparrow_decider", "threadpoolctl")
DOOM = "simthinkd-doom"

_TRAINED_SHARE = 0.7
_SIMTHINKD_OPTIONS = 8

_Answer = Callable[[Any, Menu], Callable[[], str | None]]


class Peers:
    def __init__(self, threads: int, scratch: Path) -> None:
        self.trained: dict[str, Prepare] = {}
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
        runtime()
        import simthinkd
        import sparrow_decider

        self._threads, self._scratch = threads, scratch
        self._sparrow, self._simthinkd = sparrow_decider.Decider.load(), simthinkd.Decider()
        self._embedders = cache(self._load_embedders)

    def __call__(self, trial: Trial) -> dict[str, Prepare]:
        """The ones that are made for this kind of request."""
        import threadpoolctl

        manifest = trial.setup.bundle.manifest
        sample = zip(range(1000), trial.workload.calls(), strict=False)
        menus = [complete(parse_request(c.fields).question, manifest.question) for _, c in sample]
        if any(menu.type != "choice" or len(menu.options) < 2 for menu in menus):
            advice = "Give requests with two or more options each"
            raise ModelError("bad_request", f"the peers are compared on choices alone. {advice}")
        answers: dict[str, _Answer] = {"sparrow-decider": self._ask_sparrow}
        if not manifest.abilities.reads_facts:
            answers |= self._embedders()
        elif all(len(menu.options) <= _SIMTHINKD_OPTIONS for menu in menus):
            is_own = trial.workload.name == DOOM
            answers["simthinkd"] = lambda *asked: self._ask_simthinkd(*asked, is_own=is_own)
        threadpoolctl.threadpool_limits(self._threads)
        untrained = {name: _prepared(each, manifest.question) for name, each in answers.items()}
        return untrained | self.trained

    def doom(self) -> tuple[Bundle, Workload]:
        """A model trained on the first of simthinkd's bundled requests, and the rest of them."""
        data = resources.files("simthinkd") / "data" / "doom_defend_states.json"
        rows = [_as_row(row) for row in json.loads(data.read_bytes())["rows"]]
        split = round(_TRAINED_SHARE * len(rows))
        lines, folder = self._scratch / "doom.jsonl", self._scratch / "doom"
        lines.write_text("".join(json.dumps(row) + "\n" for row in rows[:split]))
        command = [sys.executable, "-m", "edge_decide", "train", str(lines), f"--out={folder}"]
        if (trained := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise ModelError("no_model", f"training on {DOOM} failed: {trained.stderr.strip()}")
        # The last training row warms up, so that every other row counts.
        calls = [Query({"situation": row["situation"]}, row["label"]) for row in rows[split - 1 :]]
        return read_bundle(folder), Workload(DOOM, calls.__iter__, True, len(calls))

    def versions(self) -> str:
        names = [*(name.replace("_", "-") for name in PACKAGES[:-1]), *self.trained]
        return ", ".join(f"{name} {metadata.version(name)}" for name in names)

    def _ask_sparrow(self, situation: Any, menu: Menu) -> Callable[[], str | None]:
        criteria = {o.id: None if option_text(o) == o.id else option_text(o) for o in menu.options}
        asked = {"type": "choice", "instructions": menu.instructions, "criteria": criteria}
        return lambda: self._sparrow.ask(situation, {"asked": asked})["asked"]["choice"]

    def _ask_simthinkd(
        self, situation: Any, menu: Menu, *, is_own: bool
    ) -> Callable[[], str | None]:
        """Its weights are for one game, so on other requests only its time counts."""
        text = situation if isinstance(situation, str) else json.dumps(situation)
        actions = {option.id: option_text(option) for option in menu.options}
        body = self._simthinkd.request(text, actions, menu.instructions)

        def ask() -> str | None:
            choice: str = self._simthinkd.predict(body)["operation"]["choice"]
            return choice if is_own else None

        return ask

    def _load_embedders(self) -> dict[str, _Answer]:
        import fastembed
        import sentence_transformers
        import torch

        torch.set_num_threads(self._threads)
        logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
        try:
            model = sentence_transformers.SentenceTransformer(stock.BASE, device="cpu")
        except OSError as error:
            cause = f"sentence-transformers cannot load {stock.BASE}: {error}"
            raise ModelError("no_model", f"{cause}. It needs the network once") from None
        # fastembed gets the stock fp32 file, with no padding, so that all run the same weights.
        folder = self._scratch / "fastembed"
        model.tokenizer.save_pretrained(folder)
        model[0].auto_model.config.save_pretrained(folder)
        words = json.loads(stock.fetch(stock.TOKENIZER).read_bytes()) | {"padding": None}
        (folder / "tokenizer.json").write_text(json.dumps(words))
        (folder / "special_tokens_map.json").write_text(
            json.dumps(model.tokenizer.special_tokens_map)
        )
        (folder / "model.onnx").symlink_to(stock.encoder(FLOAT_BACKEND)[1].absolute())
        fast = fastembed.TextEmbedding(
            stock.BASE, str(folder), self._threads, specific_model_path=str(folder)
        )
        return {
            "fastembed": _by_cosine(lambda texts: np.array(list(fast.embed(texts)))),
            "sentence-transformers": _by_cosine(
                lambda texts: model.encode(
                    texts, normalize_embeddings=True, show_progress_bar=False
                )
            ),
        }


def _by_cosine(embed: Callable[[list[str]], Floats]) -> _Answer:
    @lru_cache(64)
    def embedded(texts: Sequence[str]) -> Floats:
        return embed(list(texts))

    def answer(situation: Any, menu: Menu) -> Callable[[], str | None]:
        text = situation if isinstance(situation, str) else json.dumps(situation)
        texts = tuple(map(option_text, menu.options))
        return lambda: menu.answers[int((embedded(texts) @ embed([text])[0]).argmax())]

    return answer


def _prepared(answer: _Answer, trained: Menu | None) -> Prepare:
    def prepare(call: Query) -> Callable[[], Response]:
        menu = complete(parse_request(call.fields).question, trained)
        ask = answer(call.fields["situation"], menu)
        return lambda: Response(ask())

    return prepare


def _as_row(row: dict[str, Any]) -> dict[str, Any]:
    asked = row["body"]["questions"]["operation"]
    options = [
        {"id": name, "text": each["description"]} for name, each in asked["criteria"].items()
    ]
    question = {"instructions": asked["instructions"]["goal"], "options": options}
    situation = row["body"]["state"]["page"]["text"]
    return {"situation": situation, "label": row["teacher"], "question": question}
