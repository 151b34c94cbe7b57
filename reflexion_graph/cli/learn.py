"""`reflexion learn`: learn a playbook from an agent's failures, and test it on unseen tasks."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.experiment_options import (
    Terminal,
    add_agent_flags,
    add_experiment_flags,
    agent_arguments,
)
from reflexion_graph.cli.options import RECORDED_RUNS, Commands, add_since_flag, at_least, picked


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "learn",
        help="learn a playbook from your agent's failures, and test it on unseen tasks",
        epilog="TASKS can also be recorded runs: "
        + RECORDED_RUNS
        + ". Their failures are learnt from as they "
        "are. With only --reflector-model, which writes the rules, nothing is run and the playbook is an "
        "unproven candidate. It exits with 0 only if the playbook is adopted.",
    )
    add_agent_flags(parser)
    add = parser.add_argument
    add("--playbook", type=Path, metavar="FILE", help="a playbook to start from; your own lines stay")
    add("--methods", metavar="A,B", help="any of rules, examples, retrieval and gepa (default: all but gepa)")
    add(
        "--quote-runs",
        action="store_true",
        help="let text from a log become examples that other users' requests carry",
    )
    add("--playbook-limit", type=at_least(1), metavar="N", help="the most characters (default: 4000)")
    add(
        "--rounds",
        type=at_least(1),
        metavar="N",
        help="how often each method may run all the training tasks (default: 5)",
    )
    add("--by", metavar="COLUMN", help="adopt no playbook that clearly hurts one value of this column")
    add_since_flag(parser)
    add_experiment_flags(parser)
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    from reflexion_graph.engine.extras import require

    require("bench", "Learning a playbook", "scipy", "jinja2")
    from reflexion_graph.experiments.learn.experiment import Learning
    from reflexion_graph.experiments.learn.options import Options, method_names
    from reflexion_graph.experiments.runner.arguments import measured_agent

    terminal = Terminal(arguments)
    given = {name: value for name, value in picked(arguments, "playbook_limit", "rounds").items() if value}
    options = Options(
        method_names(arguments.methods), seed=arguments.seed, quote_runs=arguments.quote_runs, **given
    )
    agent = measured_agent(arguments.agent, playbook=arguments.playbook, **_agent_arguments(arguments))
    learning = Learning(
        source=arguments.tasks,
        agent=agent,
        options=options,
        execution=terminal.execution,
        **picked(arguments, "columns", "since", "limit", "by", "out"),
    )
    if arguments.dry_run:
        return terminal.show_estimate(learning.estimate())
    return await terminal.run(
        lambda: learning.run(arguments.out),
        _show,
        lambda summary: exits.PASSED if summary["adopted"] else exits.NOT_PASSED,
        lambda: agent.models.loaded,
    )


def _agent_arguments(arguments: Namespace) -> dict[str, Any]:
    """With recorded runs and only --reflector-model, the default model does not stand in for the agent."""
    from reflexion_graph.experiments.recorded.reader import holds_recorded_runs

    found = agent_arguments(arguments)
    names_an_agent = any(picked(arguments, "agent", "model", "evaluator", "scorer").values())
    has_only_a_reflector = arguments.reflector_model and not names_an_agent
    if has_only_a_reflector and holds_recorded_runs(arguments.tasks, arguments.columns):
        del found["model"]
    return found


def _show(summary: dict[str, Any]) -> None:
    from reflexion_graph.engine.text import printable
    from reflexion_graph.experiments.learn.learn_text import changed, figures, headline

    lines = [
        headline(summary),
        *figures(summary),
        *changed(summary),
        *summary["warnings"],
        *summary["next_steps"],
    ]
    if summary["paste"]:
        lines += ["", f"{summary['paste_where']}:", f"  {summary['paste']}"]
    print(printable("\n".join(lines)))
