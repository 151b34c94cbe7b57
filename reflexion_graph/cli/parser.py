"""The parser of every command, which drops no flag in silence."""

from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

_GIVEN = "_given"  # In the namespace: the values that flags have set, as opposed to the defaults.


class Parser(ArgumentParser):
    """Refuses a second value for a flag that takes one. argparse would keep only the last."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name in (None, "store"):
            self.register("action", name, _StoreOnce)
        self.register("action", BooleanOptionalAction, _SwitchOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, others = super().parse_known_args(args, namespace)
        vars(parsed).pop(_GIVEN, None)
        return parsed, others


class _StoreOnce(Action):
    def __call__(self, parser: Any, namespace: Namespace, values: Any, option_string: Any = None) -> None:
        _set_once(self, namespace, values)


class _SwitchOnce(BooleanOptionalAction):
    def __call__(self, parser: Any, namespace: Namespace, values: Any, option_string: Any = None) -> None:
        _set_once(self, namespace, not option_string.startswith("--no-"))


def _set_once(action: Action, namespace: Namespace, value: Any) -> None:
    given = vars(namespace).setdefault(_GIVEN, {})
    if action.dest in given and given[action.dest] != value:
        raise ArgumentError(action, "was given twice, and takes one value. Leave one of them out.")
    given[action.dest] = value
    setattr(namespace, action.dest, value)
