"""Play in real time over the serial protocol. The game never waits for an answer."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge_decide_bench.doom.game.environment import Game
from edge_decide_bench.doom.game.moves import WAIT
from edge_decide_bench.doom.game.scenarios import TICS_PER_SECOND
from edge_decide_bench.doom.players import STREAM
from edge_decide_bridge.clients.line import LineClient, Pending
from edge_decide_bridge.protocol import calls
from edge_decide_bridge.protocol.menus import LinkMenu
from edge_decide_bridge.protocol.messages import Answer
from edge_decide_models.learning.environment import Step

_POLL_S = 0.0005

Watcher = Callable[[Step, Answer | None, float], None]
"""Called at every tic, with the last question and answer, and the seconds that took."""


@dataclass
class Log:
    seconds: list[float] = field(default_factory=list)
    """Each decision's, from the tic that asked to the reply's last byte."""
    skipped: int = 0
    """Questions that were not put, because the one before was still unanswered."""
    abstentions: int = 0
    episodes: list[dict[str, float]] = field(default_factory=list)
    unfinished: dict[str, float] | None = None
    """The scores so far, of an episode that was cut short."""
    tics: int = 0

    def summary(self, every: int) -> dict[str, Any]:
        allowed, taken = 1000 * every / TICS_PER_SECOND, 1000 * np.array(self.seconds or [0.0])
        return {
            "seconds": self.tics / TICS_PER_SECOND,
            "decisions": len(self.seconds),
            "abstentions": self.abstentions,
            "allowed_ms": allowed,
            **{f"p{share}_ms": float(np.percentile(taken, share)) for share in (50, 99)},
            "max_ms": float(taken.max()),
            "late": int((taken > allowed).sum()),
            "skipped": self.skipped,
            "episodes": self.episodes,
            "unfinished": self.unfinished,
        }


def in_words(found: dict[str, Any]) -> Iterator[str]:
    yield (
        "{decisions} decisions in {seconds:.0f} s: median {p50_ms:.1f} ms, p99 {p99_ms:.1f} ms, "
        "slowest {max_ms:.1f} ms\n{late} took over the {allowed_ms:.0f} ms between questions, and "
        "{abstentions} were abstentions, where it played the best guess"
    ).format(**found)
    episodes = {f"episode {number}": each for number, each in enumerate(found["episodes"], 1)}
    for title, scores in (episodes | {"cut short": found["unfinished"]}).items():
        if scores:
            yield f"{title}: {', '.join(f'{name} {n:.4g}' for name, n in scores.items())}"


class Asker:
    """The machine's side of the line: one question in flight, and the buttons last chosen."""

    def __init__(self, client: LineClient, options: list[str], log: Log, *, with_all: bool) -> None:
        self._client, self._options, self._log, self._with_all = client, options, log, with_all
        self._menu = LinkMenu(options, stream=STREAM)
        self._pending: Pending[Answer] | None = None
        self.answer: Answer | None = None

    @property
    def option(self) -> str:
        return self._options[self.answer.best] if self.answer else WAIT.id

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    def prepare(self, step: Step) -> None:
        """Greet the device and define the menu, as firmware does before its loop starts."""
        self._client.choose(self._menu, step.situation, reset=True)

    def ask(self, step: Step, *, is_first: bool) -> None:
        self._asked = time.perf_counter()
        closed = [at for at, option in enumerate(self._options) if option not in step.options]
        call = calls.choose(
            self._menu, step.situation, closed=closed, probabilities=self._with_all, reset=is_first
        )
        self._pending = self._client.submit(call)

    def listen(self, until: float) -> None:
        while self._pending and (answer := self._pending.poll()) is None:
            if time.perf_counter() >= until:
                return
            time.sleep(_POLL_S)
        if self._pending:
            self._pending, self.answer = None, answer
            self._log.seconds.append(time.perf_counter() - self._asked)
            self._log.abstentions += bool(answer and answer.reason)
        time.sleep(max(until - time.perf_counter(), 0))


def play(
    game: Game,
    client: LineClient,
    log: Log,
    seeds: Iterator[int],
    every: int,
    tics: float,
    watcher: Watcher | None,
) -> None:
    """Until the seeds or the tics run out. It asks at every `every`th tic."""
    options = [move.id for move in game.scenario.moves]
    asker = Asker(client, options, log, with_all=watcher is not None)
    for number, seed in enumerate(seeds):
        step = game.reset(seed)
        if number == 0:
            asker.prepare(step)
        asker.answer, began = None, time.perf_counter()
        for tic in itertools.count():
            if tic % every == 0 and asker.is_busy:
                log.skipped += 1
            elif tic % every == 0:
                step = game.look() if tic else step
                asker.ask(step, is_first=tic == 0)
            if watcher:
                watcher(step, asker.answer, log.seconds[-1] if log.seconds else 0.0)
            asker.listen(began + (tic + 1) / TICS_PER_SECOND)
            game.hold(asker.option, 1)
            log.tics, log.unfinished = log.tics + 1, game.scores()
            if game.is_over or log.tics >= tics:
                break
        if game.is_over:
            log.episodes.append(game.scores())
            log.unfinished = None
        while asker.is_busy:  # the last decision is timed too
            asker.listen(time.perf_counter() + _POLL_S)
        if log.tics >= tics:
            return
