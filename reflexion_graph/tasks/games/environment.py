"""What an environment must offer, and one episode played in it."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.roles import Attempt, Step

MAX_REPEATS, MAX_ACTIONS = 3, 30


class Environment(Protocol):
    """Text in, text out. The same actions after a reset must give the same states.

    An environment may also have `actions` (those that are valid now), `reward` and `close()`.
    One that words its observations with our prompts has `use_prompts(render)`.
    One whose first observation states a goal may give that part as `stated_goal`.
    """

    def reset(self) -> str:
        """Start over, and describe the situation and the goal."""

    def step(self, action: str) -> tuple[str, bool]:
        """What happened, and whether the episode is over. An invalid action gets a reply, not an error."""

    @property
    def won(self) -> bool | None:
        """Whether the goal is reached; `None` if the environment cannot tell. A game can end unwon."""


def going_in_circles(steps: Sequence[Step]) -> str | None:
    """The first action that got the same response more than three times, if any."""
    counts = Counter((step["action"], step["observation"]) for step in steps)
    return next((action for (action, _), count in counts.items() if count > MAX_REPEATS), None)


@dataclass
class Episode:
    """One play of an environment. `steps[0]` has no action, and holds the opening observation."""

    environment: Environment
    steps: list[Step]
    max_actions: int
    over: bool = False
    was_invalid: bool = False  # The last action was not among the valid ones, and changed none of them.

    def __post_init__(self) -> None:
        self.first_actions = self.valid_actions

    @property
    def ended(self) -> bool:
        return self.over or len(self.steps) > self.max_actions or going_in_circles(self.steps) is not None

    @property
    def valid_actions(self) -> list[str]:
        return list(getattr(self.environment, "actions", None) or [])

    @property
    def was_repeated(self) -> bool:
        """Whether the last action has had the same response before."""
        *earlier, last = ((step["action"], step["observation"]) for step in self.steps)
        return last in earlier

    async def take(self, action: str, thought: str = "") -> str:
        valid = self.valid_actions
        observation, over = await blocking(lambda: self.environment.step(action))
        is_listed = not valid or action.lower() in map(str.lower, valid)
        self.was_invalid = not is_listed and self.valid_actions == valid
        self.over = over or bool(self.environment.won)
        self.steps.append(Step(thought=thought, action=action, observation=observation.strip()))
        return observation

    def attempt(self, error: str | None = None) -> Attempt:
        won, reward = self.environment.won, getattr(self.environment, "reward", None)
        details = {  # As plain values, since an environment may give numpy's.
            "won": None if won is None else bool(won),
            "reward": None if reward is None else float(reward),
            "ended": self.ended,
        }
        return Attempt("\n".join(step["action"] for step in self.steps[1:]), self.steps, details, error)


@asynccontextmanager
async def episode_in(
    make: Callable[[], Environment],
    max_actions: int,
    prefix: Sequence[Step] = (),
    render: Callable[[str], str] | None = None,
) -> AsyncIterator[Episode]:
    """A new environment, reset, and brought to the state after `prefix` by replaying it.

    `render` gives the text of a prompt by its name, for an environment that uses prompts.
    """
    environment = await blocking(make)
    try:
        if render and hasattr(environment, "use_prompts"):
            environment.use_prompts(render)
        opening = await blocking(environment.reset)
        episode = Episode(
            environment, [Step(thought="", action="", observation=opening.strip())], max_actions
        )
        for step in prefix[1:]:
            await episode.take(step["action"], step["thought"])
        yield episode
    finally:
        await blocking(getattr(environment, "close", lambda: None))
