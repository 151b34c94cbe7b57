"""Lessons across the demo scenarios of Gaia2's simulator, with one attempt at each, as in ERL.

The simulator pins an old Pydantic, so it needs an environment of its own:

    python3 -m venv .venv-gaia2
    .venv-gaia2/bin/pip install . meta-agents-research-environments==1.2.0
    REFLEXION_MODEL=openai:MODEL .venv-gaia2/bin/python examples/gaia2.py
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from are.simulation.environment import Environment, EnvironmentConfig
from are.simulation.scenarios.utils.registry import registry
from langchain_core.tools import StructuredTool, ToolException
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Attempt, Brief, create_reflexion_agent, react

SCENARIOS = ("scenario_find_image_file", "scenario_apps_tutorial", "scenario_tutorial")
USER = "AgentUserInterface"


@contextmanager
def simulation(name: str) -> Iterator[tuple[Any, Any, str]]:
    """A fresh scenario, its running environment, and the user's request."""
    scenario = registry.get_scenario(name)()
    scenario.initialize()
    environment = Environment(config=EnvironmentConfig(oracle_mode=False, exit_when_no_events=False))
    environment.run(scenario, wait_for_end=False)
    try:
        messages, deadline = scenario.get_app(USER).messages, time.monotonic() + 60
        while not messages and time.monotonic() < deadline:
            time.sleep(0.2)
        yield scenario, environment, messages[0].content
    finally:
        environment.stop()


def as_tool(app_tool: Any) -> StructuredTool:
    def use(**arguments: Any) -> Any:
        try:
            return app_tool(**arguments)
        except Exception as error:  # The simulated apps answer a bad call by raising.
            raise ToolException(str(error)) from error

    schema = {
        "type": "object",
        "properties": {each.name: {"type": str(each.arg_type)} for each in app_tool.args},
    }
    summary = (app_tool.function_description or app_tool.name).strip().partition("\n")[0]
    return StructuredTool(name=app_tool.name, description=summary, args_schema=schema, func=use)


def actor(brief: Brief) -> Attempt:
    with simulation(brief.task["data"]["scenario"]) as (scenario, environment, _):
        tools = [as_tool(each) for each in scenario.get_tools() if each.app_name != USER]
        attempt = react(tools, max_steps=10)(brief)
        scenario.get_app(USER).wait_for_user_response = False
        scenario.get_app(USER).send_message_to_user(content=attempt.answer)
        return replace(attempt, details={"success": bool(scenario.validate(environment).success)})


def main(model: Any) -> None:
    agent = create_reflexion_agent(
        model,
        actor=actor,
        evaluator=lambda submission: submission.details["success"],
        max_trials=1,
        run_once=[],  # Each trial has a simulation of its own.
        lessons=True,
        store=InMemoryStore(),
    )
    for name in SCENARIOS * 2:
        with simulation(name) as (_, _, request):
            task = {"prompt": request, "data": {"scenario": name}}
        result = agent.invoke({"task": task})
        print(name, result["status"], [lesson["text"] for lesson in result["lessons"] if lesson["shown"]])


if __name__ == "__main__":
    main(os.environ["REFLEXION_MODEL"])
