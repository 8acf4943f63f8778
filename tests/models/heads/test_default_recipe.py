"""The default model's recipe, on its own cases and for a few steps."""

import random
from functools import cache

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from edge_decide.encoders.session import OnnxSession
from edge_decide.heads.reader import Reader, padded, pieces_of
from edge_decide.heads.rules.branches import spans_of
from edge_decide_models.heads.default import network, tuning
from edge_decide_models.heads.default.cases import read_cases
from edge_decide_models.heads.default.encoding import CachingEncoder
from edge_decide_models.heads.default.evaluation import judge, judge_requests
from edge_decide_models.heads.default.export import exported
from edge_decide_models.heads.default.marked import read_rules
from support import ROOT

WRITTEN = ROOT / "models/reader_cases"


@pytest.fixture(scope="module")
def cases():
    return read_cases(WRITTEN, random.Random(0))


def test_marks_come_back_from_their_tags():
    for rule in read_rules(WRITTEN / "rules")[::10]:
        spans = spans_of(pieces_of(rule.text), rule.tags())
        assert [(s.role, s.opens, s.start) for s in spans] == [
            (s.role, s.opens, s.start) for s in rule.spans
        ]


def test_the_shipped_model_reads_machines_that_it_never_met(default, cases):
    unseen = [case for case in cases if case.fold == tuning.HELD_OUT[1]]
    figures = judge(default.model, random.Random(0).sample(unseen, 150))
    assert figures.coverage > 0.4
    assert figures.precision > 0.92


def test_the_shipped_model_follows_rules_that_it_never_met(default):
    for figures in judge_requests(
        default.model, WRITTEN / "numbers_and_rules/unseen.jsonl"
    ).values():
        assert figures.coverage > 0.45
        assert figures.precision > 0.9


@pytest.mark.long
def test_tuning_learns_and_the_export_agrees(cases, tmp_path, monkeypatch):
    """On two layers with random weights, since the real ones take half an hour."""
    monkeypatch.setattr(network, "LAYERS", 2)
    monkeypatch.setattr(tuning, "_BATCH_TOKENS", 200)
    monkeypatch.setattr(tuning, "_PRECISION", None)
    torch.manual_seed(0)
    net, (words, _), rng = network.Network(), Reader().load(), random.Random(0)
    net.codes.random_(256), net.spread.fill_(1), net.centre.fill_(-7.5)
    some = [case for case in cases if case.menu.type == "yesno" and case.right][:8]
    direction = cache(CachingEncoder().direction)
    examples = [tuning.example_of(case, words, direction, rng) for case in some]
    tagging = tuning.tagging_of(read_rules(WRITTEN / "rules")[0], words)
    tuning.tune(net, [[*examples, tagging]] * 40, 5e-4, rng)

    tokens = padded([example.pairs[0] for example in examples])
    logits = net(torch.from_numpy(tokens))[0].detach().numpy()
    assert logits.argmax(1).tolist() == [example.stances[0] for example in examples]
    session = OnnxSession(exported(net).SerializeToString())
    assert np.abs(session.run(tokens=tokens) - logits).max() < 0.1
