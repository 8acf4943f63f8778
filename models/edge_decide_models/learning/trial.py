"""A bundle tried on episodes that training never played, beside the teacher."""

from collections.abc import Callable
from contextlib import closing

from tqdm import tqdm

from edge_decide.model import Model
from edge_decide.request import Request
from edge_decide.streams import Streams
from edge_decide_models.learning.curve import means_of
from edge_decide_models.learning.environment import Environment
from edge_decide_models.learning.simulator import Episode, Simulator, play


def trial(environment: Environment, model: Model, episodes: int) -> dict[str, Episode]:
    """The means of `policy`, which always plays `best`, and of any `teacher`."""
    streams = Streams()
    with closing(Simulator(environment)) as simulator:

        def best() -> str:
            asked = simulator.row.request
            request = Request(asked.situation, asked.question, stream="", reset=not simulator.steps)
            return streams.decide(model, request).best

        players: dict[str, Callable[[], str]] = {"policy": best}
        players = {"teacher": simulator.advice, **players} if simulator.has_teacher else players
        return {
            name: means_of(
                [
                    play(simulator, seed, player)
                    for seed in tqdm(range(episodes), name, disable=None, leave=False)
                ]
            )
            for name, player in players.items()
        }
