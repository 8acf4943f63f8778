"""Small machines to learn."""

import random

from edge_decide_models.learning import Step

GATES = ["divert left", "divert right"]


def belt(position, label="none"):
    return {"label": label, "position cm": position}


class Sorter:
    """A parcel's label is read at the start of a belt, and the gate is at its end."""

    def reset(self, seed):
        self.label, self.position = random.Random(seed).choice(["red", "blue"]), 0
        return Step(belt(0, self.label), GATES)

    def advice(self):
        return GATES[self.label == "blue"]

    def step(self, option):
        if self.position == 30:
            return Step("", [], float(option == self.advice()), ended=True)
        self.position += 10
        return Step(belt(self.position), GATES)


class Carriage:
    """No teacher, and a reward only at the dock. At an end stop one way is closed."""

    def reset(self, seed):
        self.place, self.steps = random.Random(seed).choice([0, 1, 2, 6, 7, 8]), 0
        return self.look()

    def step(self, option):
        assert option in self.look().options
        self.place, self.steps = (
            self.place + {"left": -1, "hold": 0, "right": 1}[option],
            self.steps + 1,
        )
        return self.look()

    def look(self):
        options = ["left"] * (self.place > 0) + ["hold"] + ["right"] * (self.place < 8)
        is_docked = self.place == 4
        situation = f"the carriage is at {self.place * 12.5} mm"
        return Step(situation, options, float(is_docked), is_docked, self.steps == 5)
