"""Any Gymnasium environment with text in and out."""

from typing import Any

from reflexion_graph.engine.extras import require


class GymEnvironment:
    """A Gymnasium environment whose observations and actions are text.

    It is won if `info` says so under `won`, `success` or `is_success`, else if it ends with a reward of 1.

    Args:
        environment: The environment, or its id for `gymnasium.make`.
        seed: The seed of every reset, so that all trials play the same task.
    """

    def __init__(self, environment: Any, seed: int = 0) -> None:
        if isinstance(environment, str):
            require("gym", "A Gymnasium environment", "gymnasium")
            import gymnasium

            try:
                environment = gymnasium.make(environment, disable_env_checker=True)
            except gymnasium.error.Error as error:
                raise ValueError(f"Gymnasium cannot make {environment!r}: {error}") from None
        self.environment, self.seed = environment, seed
        self.won, self.reward = False, 0.0

    def reset(self) -> str:
        observation, _ = self.environment.reset(seed=self.seed)
        self.won, self.reward = False, 0.0
        if not isinstance(observation, str):
            raise ValueError(
                "The environment's observations are not text. Wrap it so that they and its actions are."
            )
        return observation

    def step(self, action: str) -> tuple[str, bool]:
        observation, reward, terminated, truncated, info = self.environment.step(action)
        self.reward += float(reward)
        told = [info[key] for key in ("won", "success", "is_success") if key in info]
        self.won = bool(told[0] if told else terminated and reward >= 1)
        return str(observation), bool(terminated or truncated)

    def close(self) -> None:
        self.environment.close()
