"""Learning to control a machine from its simulator: cloning a teacher, DAgger and PPO."""

from edge_decide_models.learning.environment import Environment, Step
from edge_decide_models.learning.learn import Learned, learn
from edge_decide_models.learning.recipe import Recipe

__all__ = ["Environment", "Learned", "Recipe", "Step", "learn"]
