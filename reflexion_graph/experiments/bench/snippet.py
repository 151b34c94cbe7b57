"""The recommended option as a program that builds the agent which was measured.

What the benchmark was given by name is imported. What it was given as an object is a variable.
"""

import json
import keyword
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS
from reflexion_graph.experiments.bench.results import Results
from reflexion_graph.experiments.bench.strategies import SEARCH_WIDTH, strategy_named
from reflexion_graph.experiments.kinds import CODE, module_for
from reflexion_graph.experiments.report.formatting import listed

_OBJECTS = ("actor", "evaluator", "reflector", "response_format")


def can_ship(name: str, settings: Mapping[str, Any]) -> bool:
    """Whether a program can build what a strategy ran.

    The ablation's evaluator is only for a benchmark, and no search has the keys of a wrapped graph.
    """
    strategy = strategy_named(name)
    return strategy.self_tests and not (strategy.search and settings["agent"].get("wraps_graph"))


def code_for(chosen: Mapping[str, Any], results: Results) -> str:
    program = _Program(results.settings)
    agent, shape = results.settings["agent"], results.settings["agent"]["shape"]
    is_new = shape in ("built-in", "graph")  # The others have a loop, and only its arguments change.
    users_agent = None if shape == "built-in" else program.users(agent["spelling"], "agent", agent["call"])

    arguments = _models(program, chosen, users_agent, is_new=is_new)
    if shape == "graph":
        arguments["actor"] = str(users_agent)
    for name in _OBJECTS:
        is_replaced = name == "evaluator" and chosen["judges_itself"]
        if name in agent["given"] and name not in arguments and not is_replaced:
            arguments[name] = program.users(agent.get(name), name)
    if chosen["judges_itself"]:
        arguments["evaluator"] = program.call("judge", model=_judge_model(program))
    if agent.get("task_key") and "actor" in arguments:
        arguments |= {key: _literal(agent[key]) for key in ("task_key", "answer_key")}
    if is_new:
        arguments |= _built_in_roles(program, results, arguments)
    for name in ("prompts", "playbook"):
        if name in agent["given"]:
            arguments[name] = _literal(agent[name]) if agent[name] else program.variable(name)
    arguments |= _loop_settings(program, chosen, results)

    lines = [f"{name}={value}" for name, value in arguments.items()]
    if is_new:
        factory = "create_search_agent" if chosen["search"] else "create_reflexion_agent"
        return program.text(factory, [line.removeprefix("model=") for line in lines])
    return program.text("with_arguments", [str(users_agent), *lines])


@dataclass
class _Program:
    """Collects what the expressions of a program need to be imported, or to be defined by its reader."""

    settings: Mapping[str, Any]
    standard_imports: set[str] = field(default_factory=set)
    our_names: set[str] = field(default_factory=set)
    users_imports: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def call(self, function: str, *arguments: str, **options: str | None) -> str:
        """A call of one of our public names. An option that is `None` is left out."""
        self.our_names.add(function)
        named = [f"{name}={value}" for name, value in options.items() if value is not None]
        return f"{function}({', '.join([*arguments, *named])})"

    def variable(self, name: str) -> str:
        if name not in self.variables:
            self.variables.append(name)
        return name

    def users(self, spelling: str | None, variable: str, call: str = "") -> str:
        """An object of the user's: that at `FILE:NAME`, or without a spelling a variable."""
        if spelling is None:
            return self.variable(variable)
        place, _, name = spelling.rpartition(":")
        module = place
        if place.endswith(".py") or "/" in place:
            file = Path(place)
            module = file.stem
            if file.resolve().parent != Path.cwd():
                self.standard_imports.add("import sys")
                self.users_imports.append(f"sys.path.insert(0, {_literal(file.parent.as_posix())})")
            if file.suffix != ".py" or not module.isidentifier() or keyword.iskeyword(module):
                self.standard_imports.add("import runpy")
                return f"runpy.run_path({_literal(file.as_posix())})[{_literal(name)}]{call}"
        self.users_imports.append(f"from {module} import {name}")
        return name + call

    def model(self, role: str, variable: str) -> str:
        """A model that was given by name is loaded as it was for the benchmark."""
        if (name := self.settings["model_names"].get(role)) is None:
            return self.variable(variable)
        if not (options := self.loading):
            return _literal(name)
        return self.call(
            "load_model", _literal(name), **{key: _literal(each) for key, each in options.items()}
        )

    @property
    def loading(self) -> dict[str, Any]:
        """The arguments of `load_model`, but for the seed, which is only for repeating a benchmark."""
        options = {key: value for key, value in self.settings["loading"].items() if value is not None}
        options.pop("seed", None)
        if "temperature" in options:
            options.pop("default_temperature", None)
        return options

    def text(self, function: str, arguments: list[str]) -> str:
        remarks = self.remarks
        if self.variables:
            remarks = [f"This uses your own {listed(self.variables)}, as given to the benchmark.", *remarks]
        call = [f"agent = {function}(", *(f"    {argument}," for argument in arguments), ")"]
        paragraphs = [
            sorted(self.standard_imports),
            [f"from reflexion_graph import {', '.join(sorted({function, *self.our_names}))}"],
            list(dict.fromkeys(self.users_imports)),
            [*(f"# {remark}" for remark in remarks), *call],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _models(
    program: _Program, chosen: Mapping[str, Any], users_agent: str | None, *, is_new: bool
) -> dict[str, str]:
    """The models that the option calls, but for those that the user's agent already has."""
    settings, given = program.settings, program.settings["agent"]["given"]

    def differs(argument: str, role: str) -> bool:
        if argument in given:
            return True
        return not is_new and role in settings["model_names"] and bool(program.loading)

    last = len(settings["escalate_to"] or []) - 1

    def stronger(at: int) -> str:
        if f"escalate_to[{at}]" in settings["model_names"] or "escalate_to" in given:
            return program.model(f"escalate_to[{at}]", "strong_model" if at == last else f"model_{at + 2}")
        return f"{program.call('stronger_models', str(users_agent))}[{at}]"

    arguments = {}
    if chosen["starts_strong"]:
        arguments["model"] = stronger(last)
    elif differs("model", "model"):
        arguments["model"] = program.model("model", "model")
    elif settings["agent"]["own_model"] and settings["model"] and "model" not in settings["model_names"]:
        arguments["model"] = program.call("model_of", users_agent or program.variable("actor"))
    if {"reflect", "rethink"} & set(chosen["schedule"]) and differs("reflector_model", "reflector_model"):
        arguments["reflector_model"] = program.model("reflector_model", "reflector_model")
    if "escalate" in chosen["schedule"] and differs("escalate_to", "escalate_to[0]"):
        ladder = [stronger(at) for at in range(last + 1)]
        arguments["escalate_to"] = ladder[0] if len(ladder) == 1 else f"[{', '.join(ladder)}]"
    if arguments and "prices" in given and not is_new:  # The agent's `cost_budget` may need them.
        arguments["prices"] = _literal(settings["prices"])
    return arguments


def _built_in_roles(program: _Program, results: Results, arguments: Mapping[str, str]) -> dict[str, str]:
    """The roles that `kinds` gives the commonest kind of task, where the user gave none."""
    missing = [role for role in ("actor", "evaluator") if role not in arguments]
    kinds = Counter(task.kind for task in results.tasks.values())
    kind = kinds.most_common(1)[0][0]
    if kind == "custom" or "response_format" in arguments or not missing:
        return {}
    if len(kinds) > 1:
        program.remarks.append(f'These are the roles for the commonest kind of task, "{kind}".')
    if kind == "game":
        program.remarks.append("An agent plays one game. This is one of those that were measured.")
    games = (task.game for task in results.tasks.values() if task.game)
    roles = {
        "actor": lambda: _actor(program, kind, next(games, None)),
        "evaluator": lambda: _evaluator(program, kind),
    }
    return {role: roles[role]() for role in missing}


def _actor(program: _Program, kind: str, game: str | None) -> str:
    settings = program.settings
    if kind in CODE:
        return program.call("write_code", _literal(kind))
    if kind == "game":
        return program.call("play", f"lambda: {program.call('TextGame', _literal(game))}")
    if kind == "rubric":
        return program.call("write_text", show_rubric="False" if settings["hide_rubric"] else None)
    if settings["react"]:
        return program.call("react", max_steps=str(module_for(kind).REACT_STEPS))
    return program.call("chain_of_thought")


def _evaluator(program: _Program, kind: str) -> str:
    settings = program.settings
    if kind in CODE:
        unconfined = "True" if settings["unconfined"] else None
        return program.call(
            "code_tests", language=_literal(kind), timeout=str(settings["timeout"]), unconfined=unconfined
        )
    if kind == "game":
        return program.call("episode_heuristic")
    if kind == "answer" and settings["oracle"]:
        return program.call("exact_match")
    return program.call("rubric" if kind == "rubric" else "judge", model=_judge_model(program))


def _judge_model(program: _Program) -> str | None:
    return program.model("judge_model", "judge_model") if program.settings["judge_model"] else None


def _loop_settings(program: _Program, chosen: Mapping[str, Any], results: Results) -> dict[str, str]:
    settings = program.settings
    arguments: dict[str, str] = {}
    limit, strategy = chosen["max_trials"], strategy_named(chosen["strategy"])
    if strategy.search:
        arguments |= {"method": _literal(strategy.search), "width": str(SEARCH_WIDTH)}
        if settings["agent"]["shape"] == "loop" and not settings["agent"]["is_search"]:
            arguments |= {"schedule": '["reflect"]', "on_error": '"raise"'}  # A search allows no others.
        limit = max(strategy.trials(task, settings["max_trials"]) for task in results.tasks.values())
    elif settings["agent"]["is_search"]:
        arguments["method"] = "None"  # Its roles were measured in the loop.
    if limit > 1 and not strategy.search:
        arguments["schedule"] = _literal(chosen["schedule"])
    arguments["max_trials"] = str(limit)
    is_default = settings["max_reflections"] == DEFAULT_SETTINGS["max_reflections"]
    if "max_reflections" in settings["agent"]["given"] or not is_default:
        arguments["max_reflections"] = str(settings["max_reflections"])
    if chosen["lessons"]:
        arguments["lessons"] = program.call("Lessons", frozen="True")
        arguments["store"] = program.call(
            "load_lessons", _literal((results.folder / "lessons.yaml").as_posix())
        )
    elif settings["agent"]["has_lessons"]:
        arguments["lessons"] = "False"
    return arguments


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
