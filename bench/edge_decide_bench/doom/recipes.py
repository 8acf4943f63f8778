"""How each shipped head is trained: the defaults of `doom train`."""

from dataclasses import replace

from msgspec import structs

from edge_decide.inputs.schema import WHOLE
from edge_decide_bench.doom.game.scenarios import TICS_PER_SECOND, Scenario
from edge_decide_models.learning import PixelRecipe, Recipe

_COMMON = Recipe(as_quantity=(WHOLE,))
_FACTS = {
    "basic": structs.replace(_COMMON, clone_steps=4096, dagger_steps=4096, ppo_steps=16_384),
    "deadly_corridor": structs.replace(_COMMON, clone_steps=8192, ppo_steps=100_000, habit_steps=1),
    "defend_the_center": structs.replace(_COMMON, survey_steps=8192, ppo_steps=150_000),
    "health_gathering_supreme": structs.replace(
        _COMMON, memory=True, dagger_steps=24_576, ppo_steps=450_000, discount=0.98
    ),
    "deathmatch": structs.replace(
        _COMMON,
        survey_steps=6144,
        clone_steps=12_288,
        dagger_steps=36_864,
        ppo_steps=2_048_000,
        distill_steps=163_840,
        environments=8,
        workers=2,
        delay=(25, 45),
        learning_rate=6e-4,
        entropy_bonus=0.005,
        habit_steps=1,
    ),
}
_CROSS = structs.replace(
    _COMMON,
    head="cross",
    survey_steps=2048,
    clone_steps=8192,
    dagger_steps=8192,
    ppo_steps=100_000,
    habit_steps=1,
)
_SEEING = PixelRecipe(width=160, height=64, survey_steps=2048, as_quantity=("health", "ammo"))
_PIXELS = {
    "basic": structs.replace(
        _SEEING,
        clone_steps=0,
        dagger_steps=0,
        q_steps=49_152,
        round_steps=512,
        history=0,
        passes=10.0,
        width=112,
        height=32,
        learning_rate=5e-4,
        discount=0.9,
        survey_steps=1024,
    ),
    "deadly_corridor": _SEEING,
    "defend_the_center": structs.replace(_SEEING, history=2, flip=0.25, dagger_steps=81_920),
    "health_gathering_supreme": structs.replace(_SEEING, dagger_steps=245_760),
    "deathmatch": structs.replace(
        _SEEING, clone_steps=12_288, dagger_steps=458_752, workers=2, hide=0.1
    ),
}
_TEACHERS = {"deathmatch": "facts", "health_gathering_supreme": "no_memory"}
_DEAREST_SHOT = -2.0
_SHORT_MATCH = 450 * TICS_PER_SECOND


def recipe_for(scenario: Scenario, head: str | None) -> Recipe | PixelRecipe:
    if scenario.pixels:
        return _PIXELS[scenario.name]
    return _CROSS if head == _CROSS.head else _FACTS[scenario.name]


def teacher_for(scenario: Scenario, recipe: Recipe | PixelRecipe) -> str | None:
    """The shipped head that a reader copies. With None, it is the scripted teacher."""
    is_taught = scenario.pixels and recipe.stages[0] != "q"
    return _TEACHERS.get(scenario.name) if is_taught else None


def for_training(scenario: Scenario, recipe: Recipe | PixelRecipe) -> Scenario:
    """Short matches meet more bots, and give the learning curve more points."""
    if recipe.stages[0] == "q" and "shots" in scenario.shaping:
        # A player that cannot aim yet must not learn that firing never pays.
        shots = max(scenario.shaping["shots"], _DEAREST_SHOT)
        scenario = replace(scenario, shaping={**scenario.shaping, "shots": shots})
    return replace(scenario, limit=_SHORT_MATCH) if scenario.bots else scenario
