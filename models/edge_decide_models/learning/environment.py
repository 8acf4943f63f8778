"""What a simulator must offer to be learned from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from edge_decide.decider import FrameLike, OptionsLike, SituationLike


@dataclass(frozen=True)
class Step:
    """The machine as it stands now, written as it would be in a request."""

    situation: SituationLike | None
    options: OptionsLike
    """Those that are open now."""
    reward: float = 0.0
    """For the option that led here."""
    ended: bool = False
    """The episode is over and nothing could follow, so situation and options are not read."""
    timed_out: bool = False
    """The episode is over only because its time is up."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """Those of an episode's last step join the learning curve. Nothing is learned from them."""
    frame: FrameLike | None = None
    """What the camera shows. Beside one, the situation may be None."""
    masks: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Where each kind of thing is in the frame, from 0 to 1. They teach the reader what to see."""
    for_teacher: "Step | None" = None
    """The same moment as a bundle that teaches is to see it, such as in facts beside a frame."""

    @property
    def is_last(self) -> bool:
        return self.ended or self.timed_out


class Environment(Protocol):
    """It may also have `advice() -> str`, the id that a teacher would choose now, and `close()`.

    To be learned with late answers it needs `step_ms`, the length of a step. Or it has
    `delay(ms)`, which says for how long the next step is to go on with the option before.
    """

    def reset(self, seed: int) -> Step:
        """Begin an episode. The seed, and nothing before it, decides its chance events."""

    def step(self, option: str) -> Step:
        """Carry out the option with this id."""
