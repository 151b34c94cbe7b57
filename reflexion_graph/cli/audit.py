"""`reflexion audit`: measure an evaluator against labelled answers."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflexion_graph.cli import exits
from reflexion_graph.cli.experiment_options import Terminal, add_experiment_flags
from reflexion_graph.cli.options import (
    RECORDED_RUNS,
    Commands,
    add_since_flag,
    at_least,
    picked,
    prices,
    text_or_file,
)

if TYPE_CHECKING:
    from reflexion_graph.experiments.audit.audit import Audit

_PASSED_ON = (
    *("evaluator", "agent", "playbook", "show_reference", "pass_score", "prompts", "setup"),
    *("improve", "methods", "playbook_limit", "rounds", "max_false_passes", "columns", "limit", "seed"),
    *("since", "quote_runs", "judge_model", "reflector_model", "base_url", "temperature", "max_tokens"),
)


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "audit", help="measure an evaluator against labelled answers, and improve it"
    )
    add = parser.add_argument
    add("examples", metavar="SOURCE", help=f"labelled answers: {RECORDED_RUNS}")
    add_since_flag(parser)
    add(
        "--max-false-passes",
        type=float,
        metavar="RATE",
        help="exit with 1 if its rate of false passes is higher than this, such as 0.1",
    )
    add_experiment_flags(parser)

    add = parser.add_argument_group(
        "evaluator",
        "With none of these, --model is audited as a judge, and without that the recorded verdicts.",
    ).add_argument
    add("--evaluator", metavar="FILE:NAME", help="your evaluator, such as my_agent.py:check")
    add("--agent", metavar="FILE:NAME", help="your agent, whose evaluator is audited")
    add("--rubric", action="append", metavar="TEXT_OR_FILE", help="criteria to judge by; may be repeated")
    add("--show-reference", action="store_true", help="show each row's reference to the built-in judge")
    add("--playbook", type=Path, metavar="FILE", help="a Markdown file that the judge reads in every request")
    add(
        "--pass-score",
        type=float,
        metavar="SCORE",
        help="a score passes from here (default: the agent's, or 1)",
    )
    add("--prompts", type=Path, metavar="FOLDER", help="NAME.md files that replace the built-in prompts")
    add("--setup", metavar="FILE:NAME", help="a context manager that gives each verdict its context")

    add = parser.add_argument_group("improving a judge").add_argument
    add(
        "--improve",
        action="store_true",
        help="learn a playbook for the judge; exit with 1 unless it is adopted",
    )
    add("--methods", metavar="A,B", help="rules, examples or gepa (default: rules,examples)")
    add("--quote-runs", action="store_true", help="let the rows of an exported sheet become examples")
    add("--playbook-limit", type=at_least(1), metavar="N", help="the most characters (default: 4000)")
    add("--rounds", type=at_least(1), metavar="N", help="the most passes over the training rows (default: 5)")
    parser.set_defaults(run=run)


async def run(arguments: Namespace) -> int:
    terminal = Terminal(arguments)
    audit = _plan(arguments, terminal)
    if arguments.dry_run:
        return _show_estimate(audit, as_json=arguments.json)

    def sure_to_be_called() -> dict[str, Any]:
        """An evaluator of the user's own may call no model, so the default one is not loaded for it."""
        evaluator = audit.evaluator
        if evaluator is None or evaluator.playbook is None or evaluator.own_model:
            return {}
        return {"model": evaluator.model}

    return await terminal.run(lambda: audit.run(arguments.out), _show, _status, sure_to_be_called)


def _plan(arguments: Namespace, terminal: Terminal) -> "Audit":
    from reflexion_graph.cli.models import model_name
    from reflexion_graph.engine.models.local import is_installed
    from reflexion_graph.evaluators.criteria import read_criteria
    from reflexion_graph.experiments.audit.api import plan_audit

    if arguments.escalate_to:
        raise ValueError("An audit makes no attempts, so --escalate-to has no effect. Use --judge-model.")
    given = picked(arguments, *_PASSED_ON)
    given["prices"] = prices(arguments)
    if arguments.rubric:
        given["rubric"] = [line for each in arguments.rubric for line in read_criteria(text_or_file(each))]
    names_a_judge = any(given.get(name) for name in ("evaluator", "rubric", "show_reference", "playbook"))
    if arguments.model or arguments.base_url or (names_a_judge and not arguments.agent):
        given["model"] = model_name(arguments.model, arguments.base_url)
    is_default = given.get("model") == "local" and not (arguments.model or arguments.base_url)
    if arguments.evaluator and is_default and not is_installed():  # The evaluator may need no model.
        del given["model"]
    return plan_audit(arguments.examples, terminal.execution, **given)


def _show_estimate(audit: "Audit", *, as_json: bool) -> int:
    from reflexion_graph.cli.display import print_json
    from reflexion_graph.engine.text import dollars
    from reflexion_graph.experiments.audit.estimate import estimate

    found = estimate(audit)
    if as_json:
        print_json(found)
        return exits.PASSED
    print(f"{found['rows']} rows, {found['labelled']} with labels: at most {found['verdicts']} verdicts.")
    if found["reason"]:
        print(found["reason"])
    elif any(found["cost"]):
        least, most = map(dollars, found["cost"])
        print(f"From {least} to about {most}, if every reply is long and has to be asked for again.")
    return exits.PASSED


def _show(summary: dict[str, Any]) -> None:
    from reflexion_graph.cli.display import note, print_table
    from reflexion_graph.engine.text import printable
    from reflexion_graph.experiments.audit.audit_text import figures, gate_in_words

    for warning in summary["warnings"]:
        note(warning, "yellow")
    print_table(
        [f"Against {summary['labelled']:,} labels", "How many (rate; 95% interval)"], figures(summary)
    )
    print("", summary["conclusion"], *summary["advice"], sep="\n")
    if summary["improvement"]:
        print("", *summary["improvement"], sep="\n")
    if summary.get("playbook") and summary["may_quote_tasks"]:
        note(f"{summary['playbook']} quotes rows of your file. Read it before you share it.")
    print(printable(f"\n{summary['next_step']}"))
    if gate := summary["gate"]:
        note(gate_in_words(gate), "green" if gate["passed"] else "red")


def _status(summary: dict[str, Any]) -> int:
    gate_is_passed = summary["gate"] is None or summary["gate"]["passed"]
    is_good = gate_is_passed and summary.get("adopted", True) and not summary["out_of_budget"]
    return exits.PASSED if is_good else exits.NOT_PASSED
