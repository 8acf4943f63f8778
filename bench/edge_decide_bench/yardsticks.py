"""Deciding in this process: as a program does, by stages, and what that is measured against."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from edge_decide import Decider, Decision, stock
from edge_decide.backends.onnx import OnnxEncoder
from edge_decide.encoder import FLOAT_BACKEND
from edge_decide.heads.cross import OPTION_TOKEN_TYPE, wordings
from edge_decide.menu import Menu, complete
from edge_decide.model import Model
from edge_decide.onnx_session import Session
from edge_decide.request import parse_request, parse_situation
from edge_decide.spans import TokenLimits, windows_of
from edge_decide.tokenizer import Tokens, open_tokenizer
from edge_decide_bench.timing import Prepare, Reply
from edge_decide_bench.workloads import Call, built_in

SENTENCE_TOKENS = 46


def in_process(model: Model) -> Prepare:
    decider = Decider(model)
    return lambda call: lambda: reply_of(decider.decide(**call.fields))


def reply_of(decision: Decision) -> Reply:
    return Reply(decision.best, decision.choice is not None)


def by_stages(model: Model) -> Prepare:
    def ask(call: Call) -> Reply:
        start = perf_counter()
        job = model.tokenize(parse_request(call.fields))
        tokenized = perf_counter()
        job = model.encode(job)
        encoded = perf_counter()
        model.score(job)
        head = perf_counter() - encoded
        return Reply(
            parts={"tokenize": tokenized - start, "encode": encoded - tokenized, "head": head}
        )

    return lambda call: lambda: ask(call)


def fresh_sentence(model: Model) -> Prepare:
    """Whatever the call, a whole decision on a new text. `model` is the default one."""
    workload = built_in("report", model.manifest, model.tokenizer, 0, length=SENTENCE_TOKENS)
    decider, calls = Decider(model), workload.calls()

    def ask(call: Call) -> Reply:
        decider.decide(**call.fields)
        return Reply()  # no answer to the request that it stands beside

    return lambda _: partial(ask, next(calls))


def bare_pass(path: Path, words: Path, most: TokenLimits, threads: int) -> Prepare:
    """The stock int8 file with its own graph, on tokens that are ready."""
    tokenizer = open_tokenizer(words)
    encoder = OnnxEncoder(Session(path, threads, keep_memory=True))

    def prepare(call: Call) -> Callable[[], Reply]:
        tokens = tokenizer.span([parse_situation(call.fields["situation"]).text])
        windows = windows_of(tokens, most)

        def ask() -> Reply:
            for window in windows:
                encoder.encode(window, 0)
            return Reply()

        return ask

    return prepare


def published_layout(trained: Menu | None, threads: int) -> Prepare:
    """All in fp32 on every call. It is flattered: options share a batch, and it has no head."""
    tokenizer = open_tokenizer(stock.fetch(stock.TOKENIZER))
    session = Session(stock.encoder(FLOAT_BACKEND)[1], threads, keep_memory=True)

    def encode(spans: Sequence[Tokens], token_type: int) -> None:
        longest = max(map(len, spans))
        ids = np.array([span + [0] * (longest - len(span)) for span in spans], np.int64)
        mask, types = (ids != 0).astype(np.int64), np.full_like(ids, token_type)
        session.run(input_ids=ids, attention_mask=mask, token_type_ids=types)

    def prepare(call: Call) -> Callable[[], Reply]:
        request = parse_request(call.fields)
        options = wordings(complete(request.question, trained))

        def ask() -> Reply:
            encode(windows_of(tokenizer.span([request.situation.text]), TokenLimits()), 0)
            encode([tokenizer.span(span) for [span] in options], OPTION_TOKEN_TYPE)
            return Reply()

        return ask

    return prepare
