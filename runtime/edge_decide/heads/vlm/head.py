"""An option's logit is how likely the model is to give it as its reply. Nothing is generated."""

from typing import Any

import numpy as np
from msgspec import Struct

from edge_decide.abstention.evidence import Scores
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.picture import PictureEncoder
from edge_decide.encoders.tokenizer import Tokens, as_plain_text
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.vlm.prompts import Marks, Tree, tree_of
from edge_decide.inputs.features import Features
from edge_decide.request.frames import Pixels
from edge_decide.request.menu import Menu, Ordered, complete, in_fixed_order
from edge_decide.request.request import Question
from edge_decide.vectors import Floats, Numbers, State

_PRIOR = 0.6
"""This much of what it would say of a plain grey picture is taken off: its liking for a word."""


class _Asked(Struct, frozen=True):
    menu: Ordered
    tree: Tree
    pixels: Pixels


class VlmScorer(Scorer[_Asked, tuple[Ordered, Numbers, Numbers]]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.pictures
        language = parts.pictures.vision.language
        assert language
        self._pictures: PictureEncoder = parts.pictures
        self._language = parts.pictures.started(language.graph)
        self._tokenizer: Any = as_plain_text(parts.pictures.paths[language.tokenizer].read_bytes())
        weights = read_tensors(parts.weights)
        self._marks, self._grey = Marks(*weights["marks"].tolist()), weights["grey"]
        self.prior_cache = Cache[Menu, Numbers](MIB // 4)

    def tokenize(self, features: Features, question: Question) -> _Asked:
        menu = in_fixed_order(complete(question, None))
        return _Asked(menu, self._tree(menu.sorted, features.text), features.pictures[0])

    def encode(self, job: _Asked) -> tuple[Ordered, Numbers, Numbers]:
        if (prior := self.prior_cache.get(menu := job.menu.sorted)) is None:
            prior = self.likelihoods(self._tree(menu, ""), self._grey)
            self.prior_cache.put(menu, prior, 1000 * len(prior))
        return job.menu, self.likelihoods(job.tree, self._pictures.encode(job.pixels).rows), prior

    def score(self, job: tuple[Ordered, Numbers, Numbers], state: State) -> tuple[Ordered, Scores]:
        menu, likelihoods, prior = job
        logits = (likelihoods - _PRIOR * prior).tolist()
        if menu.asked.type == "yesno":
            return menu, Scores([logits[0] - logits[1]])
        fit = float((likelihoods - prior)[np.argmax(logits)])  # what the picture adds
        return menu, Scores(logits, fit=fit, bad_facts=menu.asked.bad_facts)

    def likelihoods(self, tree: Tree, rows: Floats) -> Numbers:
        """Each option's log-probability, as a mean over the ways of asking."""
        sees = tree.attention(len(rows))
        speakers, owners = np.unique(tree.speakers, return_inverse=True)
        each = self._language.run(
            before=tree.before,
            rows=rows,
            after=tree.after,
            sees=sees,
            speakers=speakers + len(tree.before) + len(rows),
            said=np.stack([owners, tree.said], axis=1),
        )
        return np.bincount(tree.owners, each) / tree.ways

    def known_logits(self) -> tuple[float, ...]:
        """Of the language model alone, since a picture takes seconds."""
        tree = self._tree(Menu("yesno", "Is it grey?", ()), "")
        return (float(self.likelihoods(tree, self._grey).mean()) / 100,)

    def _tree(self, menu: Menu, situation: str) -> Tree:
        return tree_of(menu, situation, self._marks, self._tokens)

    def _tokens(self, text: str) -> Tokens:
        tokens: Tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return tokens


HEAD = Head(VlmScorer, needs_encoder=False, reads_pictures=True, has_backbone=True)
