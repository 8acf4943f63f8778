"""How the default model does on what it was not fitted on, beside plain cosine similarity."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from edge_decide.heads.default.cosine import CosineHead
from edge_decide.model import Model
from edge_decide.request.request import Question, Request, Situation, parse_request
from edge_decide_models.heads.default.cases import Case, read_cases, read_set, with_options
from edge_decide_models.heads.default.encoding import CachingEncoder, HeadReader
from edge_decide_models.heads.default.tuning import HELD_OUT
from edge_decide_models.parallel import on_every_core

LEFT_OUT = ("banking77", "snips", "fmc_mwo2kg", "sgd_intents")
_OTHER_TYPES = ("nlupp_banking_yesno", "vader_ordinal")
_FEW = 5


class Figures(NamedTuple):
    """Shares: of the cases that have an answer, of all, and of those answered."""

    accuracy: float
    coverage: float
    precision: float


def judge(model: Model, cases: list[Case]) -> Figures:
    questions = (Question(c.menu.type, c.menu.instructions, c.menu.options or None) for c in cases)
    requests = map(Request, (Situation(case.situation) for case in cases), questions)
    return _figures(model, list(requests), [case.right for case in cases])


def judge_requests(model: Model, path: Path) -> dict[str, Figures]:
    """By their `kind`."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    kinds = {row["kind"]: [each for each in rows if each["kind"] == row["kind"]] for row in rows}
    return {
        kind: _figures(model, [parse_request(r["request"]) for r in own], [r["right"] for r in own])
        for kind, own in kinds.items()
    }


def _figures(model: Model, requests: list[Request], rights: list[str | None]) -> Figures:
    outcomes = list(zip(on_every_core(model.decide, requests), rights, strict=True))
    answered = [got.choice == right for got, right in outcomes if got.choice]
    bests = [got.best == right for got, right in outcomes if right]
    return Figures(fmean(bests or [0]), len(answered) / len(requests), fmean(answered or [0]))


def report(model: Model, written: Path, data: Path, split: str, most: int | None) -> Iterator[str]:
    """The lines of two Markdown tables, in percent."""
    rng, plain = random.Random(0), HeadReader(CosineHead(), CachingEncoder())
    own = [case for case in read_cases(written, rng) if case.fold == HELD_OUT[split == "test"]]
    ours = {
        kind: [c for c in own if c.menu.type == kind and c.right][:most]
        for kind in ("choice", "yesno", "score")
    }

    def by_cosine(case: Case) -> bool:
        logits = plain.head.score(*plain.both(case)).logits
        return case.menu.answers[logits.index(max(logits))] == case.right

    yield (
        "| set | cosine | default | answered | of those, right "
        f"| answered among {_FEW} | of those, right | answered with none right |"
    )
    yield "|---" * 8 + "|"
    sets = {"unseen machines": ours["choice"]} | {
        n: read_set(data / n, split, most) for n in LEFT_OUT
    }
    for name, cases in sets.items():
        few = judge(model, [with_options(case, _FEW, rng) for case in cases])
        none = judge(model, [with_options(case, _FEW, rng, keep_right=False) for case in cases])
        yield _line(
            name, fmean(map(by_cosine, cases)), *judge(model, cases), *few[1:], none.coverage
        )

    yield "\n| set | default | answered | of those, right |"
    yield "|---" * 4 + "|"
    sets = {"unseen machines, yes or no": ours["yesno"], "unseen machines, scores": ours["score"]}
    sets["unseen machines, no right answer"] = [case for case in own if not case.right][:most]
    sets |= {name: read_set(data / name, "test", most) for name in _OTHER_TYPES}
    for name, cases in sets.items():
        yield _line(name, *judge(model, cases))
    name = "unseen" if split == "test" else "tried"
    for kind, figures in judge_requests(model, written / f"numbers_and_rules/{name}.jsonl").items():
        yield _line(f"{kind}s", *figures)


def _line(name: str, *shares: float) -> str:
    return f"| {name} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |"
