"""How a playbook is searched for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reflexion_graph.engine.extras import require
from reflexion_graph.memory.playbook import PLAYBOOK_LIMIT

METHODS = ("rules", "examples", "retrieval", "gepa")
DEFAULT_METHODS = ("rules", "examples", "retrieval")
DEFAULT_LIMIT = 4000
DEFAULT_ROUNDS = 5
MOST_ROUNDS = 100
SMALLEST_ROOM = 100  # Characters. A heading and one short rule need about so many.


@dataclass(frozen=True)
class Options:
    """Making one checks it.

    Args:
        methods: Where the candidates come from. `rules` also competes together with each kind of examples.
        playbook_limit: The most characters of a playbook, the user's own lines included.
        rounds: Each method may make as many runs as going through the training tasks this often.
        seed: Decides the split, and gepa's choices.
        quote_runs: Whether a playbook may quote text from production. If not, only rules are learnt from it.
    """

    methods: Sequence[str] = DEFAULT_METHODS
    playbook_limit: int = DEFAULT_LIMIT
    rounds: int = DEFAULT_ROUNDS
    seed: int = 0
    quote_runs: bool = False

    def __post_init__(self) -> None:
        unknown = [method for method in self.methods if method not in METHODS]
        if unknown or not self.methods:
            problem = f"There is no method {unknown[0]!r}" if unknown else "No method is named"
            raise ValueError(f"{problem}. Choose from {', '.join(METHODS)}.")
        if "gepa" in self.methods:
            require("gepa", "The method gepa", "gepa")
        _check_range("playbook_limit", self.playbook_limit, SMALLEST_ROOM, PLAYBOOK_LIMIT)
        _check_range("rounds", self.rounds, 1, MOST_ROUNDS)

    @property
    def most_candidates(self) -> int:
        with_rules = {"examples", "retrieval"} & set(self.methods) if "rules" in self.methods else ()
        return len(self.methods) + len(with_rules)

    def without_runs(self) -> "Options":
        """Where nothing can be run, no example is tested, so one is added only on request."""
        if "gepa" in self.methods:
            raise ValueError("The method gepa needs an agent that can be run and scored. Leave it out.")
        return self if self.quote_runs or "rules" not in self.methods else replace(self, methods=["rules"])

    def check_room(self, own_playbook: str) -> None:
        if len(own_playbook) + SMALLEST_ROOM > self.playbook_limit:
            raise ValueError(
                f"Your own lines in the playbook have {len(own_playbook):,} characters, which leaves no room "
                f"within the limit of {self.playbook_limit:,}. Raise --playbook-limit."
            )


def method_names(methods: str | Sequence[str] | None, default: Sequence[str] = DEFAULT_METHODS) -> list[str]:
    """Methods as a user gives them: a list, or one text with commas. Their order makes no difference."""
    if methods is None:
        return sorted(default)
    names = methods.split(",") if isinstance(methods, str) else methods
    return sorted({name.strip().lower() for name in names if name.strip()})


def _check_range(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
