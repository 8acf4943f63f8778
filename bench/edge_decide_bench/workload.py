"""The built-in workload: a shift report of about 46 tokens, and 24 things to do about it."""

import itertools
import random
from collections.abc import Iterator

INSTRUCTIONS = "Pick the next maintenance job."
OPTIONS = (
    "tension the belt",
    "refill the oil",
    "replace the air filter",
    "recharge the battery",
    "clean the camera lens",
    "grease the bearing",
    "tighten the bolts",
    "align the shaft",
    "flush the coolant",
    "reset the breaker",
    "replace the fuse",
    "clear the jam",
    "calibrate the sensor",
    "seal the leak",
    "bleed the air line",
    "drain the tank",
    "sharpen the blade",
    "close the guard",
    "restart the controller",
    "slow the conveyor",
    "stop the pump",
    "open the relief valve",
    "call the electrician",
    "keep running",
)

_MACHINES = ("conveyor", "press", "mixer", "packer", "compressor", "lathe")
_SYMPTOMS = (
    "the drive belt slips and squeals under load",
    "the oil level has dropped below the lower mark",
    "the main bearing runs hot and makes a grinding noise",
    "water is dripping from the joint behind the valve",
    "the breaker trips whenever the motor starts up",
    "boxes pile up at the gate and block the sensor",
)


def situations() -> Iterator[str]:
    """Seeded, and never the same twice, so that no cache can help."""
    rng = random.Random(0)
    for ticket in itertools.count(1000):
        yield (
            f"Ticket {ticket}: on {rng.choice(_MACHINES)} {rng.randint(1, 9)} the operator reports "
            f"that {rng.choice(_SYMPTOMS)}. It began about {rng.randint(5, 55)} minutes into the "
            "shift and has slowly become worse since the last inspection of the line."
        )
