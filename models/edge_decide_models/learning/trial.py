"""A bundle tried on episodes that training never played, beside the teacher."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing

from msgspec import structs
from tqdm import tqdm

from edge_decide.model import Model
from edge_decide.streams import Streams
from edge_decide_models.learning.curve import means_of
from edge_decide_models.learning.delay import Delay
from edge_decide_models.learning.environment import Environment
from edge_decide_models.learning.simulator import Episode, Simulator, play


def trial(
    environment: Environment, model: Model, episodes: int, delay: Delay = (0, 0)
) -> dict[str, Episode]:
    """The means of any `teacher`, and of `policy`, which plays `best` also where it abstains."""
    streams, reasons = Streams(), Counter[bool]()
    with closing(Simulator(environment, delay=delay)) as simulator:

        def best() -> str:
            request = structs.replace(simulator.row.request, stream="", reset=not simulator.steps)
            decision = streams.decide(model, request)
            reasons[decision.reason is not None] += 1
            return decision.best

        def means(name: str, player: Callable[[], str]) -> Episode:
            seeds = tqdm(range(episodes), name, unit="episode", disable=None, leave=False)
            return means_of([play(simulator, seed, player) for seed in seeds])

        found = {"teacher": means("teacher", simulator.advice)} if simulator.has_teacher else {}
        found["policy"] = means("policy", best) | {"abstained": reasons[True] / reasons.total()}
    return found
