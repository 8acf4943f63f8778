"""Tuning the reader on cases. Each epoch draws new rivals, wordings and contrasts."""

import math
import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from edge_decide.encoders.tokenizer import Tokens
from edge_decide.encoders.wordpiece import WordPiece
from edge_decide.heads.reader import (
    TAGS,
    Stance,
    option_claim,
    padded,
    pair_tokens,
    pieces_of,
    question_claim,
    rule_tokens,
)
from edge_decide.vectors import Floats
from edge_decide_models.heads.default import contrasts
from edge_decide_models.heads.default.cases import Case, read_cases, read_requests, read_set
from edge_decide_models.heads.default.encoding import CachingEncoder
from edge_decide_models.heads.default.marked import MarkedRule, cases_of, read_rules
from edge_decide_models.heads.default.network import Network

HELD_OUT = (0, 1)
"""The folds that tuning never sees. One sets the weights around the reader, and one judges."""
_WARM_UP = 0.04
_PRECISION: torch.dtype | None = torch.bfloat16
_BATCH_TOKENS, _BATCHES_A_STEP = 900, 2
_PUBLIC = (("clinc150", 1500), ("nlupp_banking_yesno", 1800), ("vader_ordinal", 400))
_ANSWERS = {"yes": Stance.FOR, "no": Stance.AGAINST, None: Stance.SILENT}

Direction = Callable[[str], Floats]


@dataclass(frozen=True)
class Example:
    """One case, as the reader gets it."""

    pairs: list[Tokens]
    stances: list[Stance | None]
    """None is for any but `FOR`."""
    tags: dict[int, int] | None = None
    """For a rule, which has no stance: by the token's place."""

    @property
    def length(self) -> int:
        return max(map(len, self.pairs))


class Stage(NamedTuple):
    seed: int
    epochs: int
    rate: float
    cases: int | None
    """In each epoch, where that is not all of them."""
    rules: float
    """How often each comes in an epoch."""
    undone: int = 0
    """So many more orders that are undone, each beside its likeliest rival."""
    upkeep: int = 0


STAGES = (
    Stage(0, 2, 1.3e-4, None, 2),
    Stage(1, 4, 7e-5, 2500, 2),
    Stage(2, 1, 5e-5, 5500, 0.3, 1300, 2000),
)
"""Rules' marks take longer to learn than stances. The last stage teaches that to withdraw an order
is not to give its opposite, and plain reports of a part's state."""


def run_stage(
    network: Network,
    stage: Stage,
    words: WordPiece,
    written: Path,
    data: Path,
    encoder: CachingEncoder,
) -> None:
    rng, direction = random.Random(stage.seed), cache(encoder.direction)
    rules = [rule for rule in read_rules(written / "rules") if rule.fold != HELD_OUT[0]]
    epochs = []
    for _ in range(stage.epochs):
        cases = epoch_of(written, data, rules, rng)
        undone = rng.sample([c for c in cases if c.objection and not c.right], stage.undone)
        cases = rng.sample(cases, stage.cases) if stage.cases else cases
        cases += contrasts.upkeep(written / "upkeep.list", stage.upkeep, rng)
        examples = [example_of(case, words, direction, rng) for case in cases]
        examples += [example_of(case, words, direction, rng, fewest=2) for case in undone]
        marked = (rules * math.ceil(stage.rules))[: round(stage.rules * len(rules))]
        epochs.append(examples + [tagging_of(rule, words) for rule in marked])
    tune(network, epochs, stage.rate, rng)


def is_held_out(case: Case) -> bool:
    """Of a public set. A third of the intents stay new to the reader."""
    is_intent = case.right and case.menu.type == "choice"
    return zlib.crc32(str(case.right).encode()) % 3 == 0 if is_intent else case.fold in HELD_OUT


def epoch_of(
    written: Path, data: Path, rules: Sequence[MarkedRule], rng: random.Random
) -> list[Case]:
    own = [case for case in read_cases(written, rng) if case.fold not in HELD_OUT]
    size = len(own)
    talk = [case.situation for case in read_set(data / "goemotions", "train")]
    talk += [case.situation for case in read_set(data / "clinc150", "oos_train")] * 30
    cases = own + [case for path in sorted(written.glob("*.jsonl")) for case in read_requests(path)]
    cases += contrasts.reworded(own, size // 12, rng)
    cases += contrasts.renumbered(cases, size // 50, rng)
    cases += contrasts.among_chatter(own, size // 50, rng)
    cases += contrasts.by_example(own, size // 50, rng)
    cases += [case for rule in rules for case in cases_of(rule, rng)]
    cases += contrasts.strays(own, rng.sample(talk, size // 100), rng)
    for name, count in _PUBLIC:
        rows = [case for case in read_set(data / name, "train") if not is_held_out(case)]
        cases += rng.sample(rows, min(count, size))
    return cases


def example_of(
    case: Case, words: WordPiece, direction: Direction, rng: random.Random, fewest: int = 1
) -> Example:
    menu = case.menu
    if menu.type == "yesno":
        claim = question_claim(menu.instructions)
        return Example([pair_tokens(words, case.situation, claim)], [_ANSWERS[case.right]])
    known: dict[str, Stance | None] = {case.right: Stance.FOR} if case.right else {}
    if case.objection:
        known[case.objection[0]] = case.objection[1] or None
    # The rivals that matter are those that look right to the encoder.
    rest = [option for option in menu.options if option.id not in known]
    likeness = np.array([direction(option.text) @ direction(case.situation) for option in rest])
    drawn = likeness / 0.06 - np.log([rng.expovariate(1) for _ in rest])
    wanted = 3 if case.right else fewest if case.objection else 2
    known |= {rest[at].id: None for at in np.argsort(-drawn)[: wanted - len(known)]}
    share_told = 0.3 if len(menu.options) >= 50 else 0.75 if menu.type == "score" else 1
    instructions = menu.instructions * (rng.random() < share_told)
    claims = [option_claim(instructions, menu.by_id[each].text) for each in known]
    return Example([pair_tokens(words, case.situation, c) for c in claims], [*known.values()])


def tagging_of(rule: MarkedRule, words: WordPiece) -> Example:
    tokens, starts = rule_tokens(words, [piece[0] for piece in pieces_of(rule.text)])
    return Example([tokens], [], dict(zip(starts, map(TAGS.index, rule.tags()), strict=True)))


def tune(
    network: Network, epochs: Sequence[list[Example]], rate: float, rng: random.Random
) -> None:
    batches = [batch for examples in epochs for batch in _batches(examples, rng)]
    steps = math.ceil(len(batches) / _BATCHES_A_STEP)
    new: dict[str, Any] = {"params": network.mark.parameters(), "lr": 10 * rate}
    rest: dict[str, Any] = {
        "params": [each for name, each in network.named_parameters() if "mark" not in name]
    }
    optimizer = torch.optim.AdamW([new, rest], rate, (0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    recent = 1.0
    for step in (progress := tqdm(range(steps), "tuning", mininterval=30)):
        # Each batch has one length, and so mostly one kind of case. A step takes a few.
        some = batches[step * _BATCHES_A_STEP :][:_BATCHES_A_STEP]
        total = 0.0
        for batch in some:
            with torch.autocast("cpu", _PRECISION, enabled=bool(_PRECISION)):
                logits, tags = network(
                    torch.from_numpy(padded([p for e in batch for p in e.pairs]))
                )
            rules = torch.tensor([not e.stances for e in batch for _ in e.pairs])
            loss = _loss(logits[~rules], [e for e in batch if e.stances]) + _tag_loss(
                tags[rules], batch
            )
            loss = loss / sum(map(len, some))
            torch.autograd.backward(loss)
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        recent += (total - recent) / min(step + 1, 50)
        progress.set_postfix(loss=recent, refresh=False)


def _batches(examples: list[Example], rng: random.Random) -> Iterator[list[Example]]:
    batches: list[list[Example]] = [[]]
    pairs = 0
    for example in sorted(examples, key=lambda each: each.length + 2 * rng.random()):
        if batches[-1] and (pairs + len(example.pairs)) * example.length > _BATCH_TOKENS:
            batches.append([])
            pairs = 0
        batches[-1].append(example)
        pairs += len(example.pairs)
    rng.shuffle(batches)
    return iter(batches)


def _tag_loss(logits: Tensor, batch: list[Example]) -> Tensor:
    wanted = torch.full(logits.shape[:2], -100)
    for row, tags in zip(wanted, (each.tags for each in batch if each.tags), strict=True):
        row[list(tags)] = torch.tensor(list(tags.values()))
    return 0.25 * torch.nn.functional.cross_entropy(logits.mT, wanted, reduction="sum")


def _loss(logits: Tensor, batch: list[Example]) -> Tensor:
    """Each pair's own stance, and the right option against its rivals and against "none"."""
    if not batch:
        return logits.sum()
    shares = logits.log_softmax(1)
    not_for = shares[:, [stance for stance in Stance if stance is not Stance.FOR]].logsumexp(1)
    columns = [-1 if stance is None else stance for e in batch for stance in e.stances]
    own = torch.cat([shares, not_for[:, None]], 1)[range(len(columns)), columns]
    odds = torch.split(shares[:, Stance.FOR] - not_for, [len(example.pairs) for example in batch])
    contests = [
        torch.cat([each, torch.zeros(1)]).log_softmax(0)[0]
        for each, example in zip(odds, batch, strict=True)
        if len(each) > 1 and example.stances[0] is Stance.FOR
    ]
    return -0.6 * own.sum() - 0.6 * sum(contests)
