"""The settings of a benchmark."""

from dataclasses import dataclass

# To match a strategy's spending, a baseline takes at most this many times `max_trials`.
MAX_TRIALS_FACTOR = 5
TEMPERATURE = 0.7
MAX_REPEATS = 10_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What decides the results, with the tasks and the `Setup`. The fields are flags of `bench`."""

    strategies: list[str]
    max_trials: int = 3
    max_reflections: int = 3
    limit: int | None = None
    seed: int = 0
    repeats: int = 1
    learn: int | None = None
    oracle: bool = True
    react: bool = False
    hide_rubric: bool = False
    timeout: float = 10
    unconfined: bool = False

    def __post_init__(self) -> None:
        for name in ("repeats", "limit", "learn"):
            if (value := getattr(self, name)) is not None and not (type(value) is int and value > 0):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if self.repeats > MAX_REPEATS:
            raise ValueError(f"repeats can be at most {MAX_REPEATS:,}, not {self.repeats:,}.")
