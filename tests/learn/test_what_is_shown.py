"""What the reflector and an example are shown of a task. The models are scripted."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from ticket_desk import name, sides

from reflexion_graph import Attempt, Evaluation, create_reflexion_agent, learn_playbook, run_benchmark
from reflexion_graph.testing import ScriptedModel, tool_call

ROWS = sides(4, 1, 6)
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}


class Reflector(ScriptedModel):
    bodies: list = []  # noqa: RUF012

    def __init__(self):
        super().__init__(lambda request: "Read closely.")

    def _reply(self, messages):
        self.bodies.append(messages[1].content)
        return super()._reply(messages)


def refused(submission):
    return Evaluation(False, feedback="wrong rows")


def learn(rows, out, reflector=None, **arguments):
    reflector = reflector or Reflector()
    arguments = {"methods": "rules", "rounds": 1, "max_trials": 1, **arguments}
    return learn_playbook(rows, out=out, reflector_model=reflector, **arguments), reflector.requests


def test_the_context_that_decides_an_answer_is_in_the_request_and_in_every_example(tmp_path):
    rows = [{**row, "context": f"The roof of {row['id']} leaks.", "answer": "no"} for row in ROWS]
    model = ScriptedModel(
        lambda request: "no" if "[Example]" in request or "Example task" in request else "yes"
    )
    summary, requests = learn(rows, tmp_path, model=model, methods=None)
    assert requests[0].count("leaks.") == 4
    inline = next(each["text"] for each in summary["candidates"] if each["method"] == "examples")
    assert "billing.\nContext: The roof of t0 leaks.\nAnswer: no" in inline
    examples = [json.loads(line) for line in (tmp_path / "examples.jsonl").read_text().splitlines()]
    assert all(each["prompt"].endswith(f"The roof of {each['id']} leaks.") for each in examples)

    model = ScriptedModel(lambda request: "no")
    run_benchmark(
        rows[:1], out=tmp_path / "again", model=model, playbook=tmp_path / "playbook.md", strategies="single"
    )
    assert model.requests[0].count("The roof of t0") == 1  # It is not shown its own row.


def test_the_reflector_has_the_data_the_system_prompt_the_details_and_the_evidence(tmp_path):
    def actor(brief):
        brief.model.invoke([("system", f"You route mail.\n{brief.playbook}"), ("user", "Go.")])
        return Attempt("sales", details={"confidence": "low"}, evidence="Sales is closed.")

    rows = [{**row, "tier": "gold", "expected_queue": "vault"} for row in ROWS]
    agent = create_reflexion_agent(ScriptedModel(lambda request: "ok"), actor=actor, evaluator=refused)
    _, requests = learn(rows, tmp_path, agent=agent, rounds=2)
    for shown in ("tier: gold", "You route mail.", '"confidence": "low"', "Sales is closed."):
        assert shown in requests[0]
    assert "vault" not in requests[0] and requests[1].count("Read closely.") == 1


def test_a_column_that_the_actor_never_gets_is_not_shown(tmp_path):
    agent = create_reflexion_agent(ScriptedModel(lambda request: "sales"), evaluator=refused)
    _, requests = learn([{**row, "tier": "gold"} for row in ROWS], tmp_path, agent=agent)
    assert "gold" not in requests[0]


def test_an_image_goes_to_the_reflector_and_its_task_is_no_example(tmp_path):
    rows = [
        {**row, "prompt": [{"type": "text", "text": row["prompt"]}, IMAGE], "answer": "no"} for row in ROWS
    ]
    reflector = Reflector()
    summary, _ = learn(rows, tmp_path, reflector, model=ScriptedModel(lambda request: "yes"), methods=None)
    assert reflector.bodies[0].count(IMAGE) == 4
    assert [each["method"] for each in summary["candidates"]] == ["none", "rules"]


@pytest.mark.parametrize(("profile", "limit"), [(None, 8000), ({"max_input_tokens": 200_000}, 60_000)])
def test_long_results_are_shortened_before_the_users_words_and_the_calls(profile, limit, tmp_path):
    @tool
    def read(page: str) -> str:
        """Read a page."""
        return "A line of the catalogue. " * 400

    def script(request):
        pages = ["first", "second", "third", "the wrong one", "fifth", "sixth", "last"]
        done = request.count("catalogue") // 400
        return tool_call("read", page=pages[done]) if done < len(pages) else "Done."

    system = "You route mail. " + "Keep to the house style. " * 400
    agent = create_agent(ScriptedModel(script), [read], system_prompt=system)
    arguments = {"agent": agent, "evaluator": refused, "live_tools": True, "playbook_limit": 100}
    reflector = ScriptedModel(lambda request: "NONE", profile=profile)
    _, requests = learn(sides(1, 1, 6), tmp_path, reflector, **arguments)
    assert limit / 2 < len(requests[0]) <= limit
    for shown in ("You route mail.", "Route ticket 7000 of", "the wrong one", "Wrong attempt: Done."):
        assert shown in requests[0]


def test_failures_with_one_feedback_are_grouped_by_what_their_tasks_and_mistakes_share(tmp_path):
    asks = ["List the orders that {} placed last month.", "Count the customers of {} in each country."]
    prompts = ["Find duplicate invoices.", "Rank suppliers by delay."]
    prompts += [asks[n % 2].format(name(n)) for n in range(15)]
    rows = [{**row, "prompt": prompt} for row, prompt in zip(sides(10, 1, 6), prompts, strict=True)]
    agent = create_reflexion_agent(ScriptedModel(lambda request: "SELECT 1"), evaluator=refused)
    _, requests = learn(rows, tmp_path, ScriptedModel(lambda request: "NONE"), agent=agent)
    texts = ("List the orders", "Count the customers", "duplicate invoices", "one reason")
    assert sorted([*map(each.count, texts)] for each in requests) == [
        [0, 0, 1, 0],
        [0, 4, 0, 1],
        [4, 0, 0, 1],
    ]
