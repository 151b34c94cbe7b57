"""The parser of every command, which drops no flag in silence."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from typing import Any

_GIVEN = "_given"  # In the namespace: the values that flags have set, as opposed to the defaults.


class Parser(ArgumentParser):
    """Refuses a second value for a flag that takes one. argparse would keep only the last."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name in (None, "store"):
            self.register("action", name, _StoreOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, others = super().parse_known_args(args, namespace)
        vars(parsed).pop(_GIVEN, None)
        return parsed, others


class _StoreOnce(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, *_: Any, **__: Any) -> None:
        if vars(namespace).setdefault(_GIVEN, {}).setdefault(self.dest, values) != values:
            raise ArgumentError(self, "was given twice, and takes one value. Leave one of them out.")
        setattr(namespace, self.dest, values)
