"""Learning to control a machine from its simulator: cloning, DAgger, PPO and Q-learning."""

from edge_decide_models.learning.environment import Environment, Step
from edge_decide_models.learning.learn import Learned, learn
from edge_decide_models.learning.recipe import PixelRecipe, Recipe

__all__ = ["Environment", "Learned", "PixelRecipe", "Recipe", "Step", "learn"]
