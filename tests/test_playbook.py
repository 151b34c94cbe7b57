import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

import reflexion_graph as rg
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.testing import ScriptedModel, tool_call

TASK, RULES = "What is six times seven?", '# Rules\n\n- Never write {task}, or {"a": 1}.'


@pytest.fixture
def playbook(tmp_path):
    path = tmp_path / "AGENTS.md"
    path.write_text(RULES + "\n")
    return path


def is_42(submission):
    return "42" in submission.answer


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


ACTORS = {
    "default": lambda model: None,
    "function": lambda model: lambda brief: brief.model.invoke(brief.messages),
    "runnable": lambda model: RunnableLambda(model.invoke),
    "agent": lambda model: create_agent(model, system_prompt="You teach sums."),
    "chain_of_thought": lambda model: rg.chain_of_thought(),
    "react": lambda model: rg.react([multiply]),
    "write_code": lambda model: rg.write_code(),
}


@pytest.mark.parametrize("factory", [rg.create_reflexion_agent, rg.create_search_agent])
@pytest.mark.parametrize("actor", ACTORS)
def test_every_request_of_the_actor_has_the_playbook_ahead_of_the_task(playbook, factory, actor):
    model, reflector = ScriptedModel(lambda _: "Answer: 41"), ScriptedModel(lambda _: "I was one short.")
    options = {"actor": ACTORS[actor](model), "reflector_model": reflector, "max_trials": 4}
    factory(model, evaluator=is_42, playbook=playbook, **options).invoke({"task": TASK})
    assert len(model.requests) > 1
    for request in model.requests:
        assert request.count(RULES) == 1
        assert request.index(RULES) < request.index(TASK)
    assert not any(RULES in request for request in reflector.requests)


def test_the_middleware_adds_the_playbook_to_the_system_prompt_and_not_to_the_messages(playbook):
    model = ScriptedModel([tool_call("multiply", a=6, b=7), "41", "42"])
    middleware = rg.ReflexionMiddleware(is_42, playbook=str(playbook), schedule=["revise"])
    agent = create_agent(model, [multiply], system_prompt="You teach sums.", middleware=[middleware])
    result = agent.invoke({"messages": TASK})
    assert [each.startswith(f"You teach sums.\n\n{RULES}\n\n{TASK}") for each in model.requests] == [True] * 3
    assert "Rules" not in str(result["messages"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_is_read_when_the_agent_is_built_however_it_was_saved(playbook, encoding):
    playbook.write_text(RULES, encoding, newline="\r\n")
    seen = []
    agent = rg.create_reflexion_agent(
        actor=lambda brief: seen.append(brief.playbook) or "42", evaluator=is_42, playbook=playbook
    )
    playbook.unlink()
    agent.invoke({"task": TASK})
    assert seen == [RULES]


@pytest.mark.parametrize("build", [rg.create_reflexion_agent, rg.create_search_agent, rg.ReflexionMiddleware])
def test_a_playbook_that_cannot_serve_is_an_error_when_the_agent_is_built(playbook, build):
    playbook.write_text("a" * 50_001)
    problems = {playbook: "limit is 50,000", "missing.md": "missing.md", RULES: "path of a Markdown file"}
    for source, message in problems.items():
        with pytest.raises(ValueError, match=message):
            build(evaluator=is_42, playbook=source)


def test_a_compiled_agent_runs_with_other_arguments_and_stays_as_it_was(invoke, playbook):
    model = ScriptedModel(lambda _: "41")
    middleware = rg.ReflexionMiddleware(is_42, playbook=playbook, schedule=["retry"])
    agent = create_agent(model, middleware=[middleware], checkpointer=InMemorySaver())
    changed = rg.with_arguments(rg.with_arguments(agent, max_trials=1), playbook=Playbook("Count twice."))
    invoke(changed, {"messages": TASK}, {"configurable": {"thread_id": "1"}})
    invoke(agent, {"messages": TASK}, {"configurable": {"thread_id": "2"}})
    assert model.requests == [f"Count twice.\n\n{TASK}", *[f"{RULES}\n\n{TASK}"] * 3]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_our_own_files_in_another_encoding_are_an_error_and_never_a_guess(tmp_path, encoding):
    (path := tmp_path / "actor.md").write_text("- Be brief.\n- Do not be naïve.", encoding)
    readers = [
        lambda: rg.create_reflexion_agent(evaluator=is_42, playbook=path),
        lambda: rg.create_reflexion_agent(evaluator=is_42, prompts=tmp_path),
        lambda: rg.ReflexionMiddleware(is_42, playbook=path),
        lambda: rg.judge(playbook=path),
        lambda: rg.load_lessons(path),
    ]
    for read in readers:
        with pytest.raises(ValueError, match=r"actor\.md.*Save .* as UTF-8"):
            read()


def test_a_playbook_in_utf_8_reaches_the_model_letter_for_letter(playbook):
    playbook.write_text("naïve", "utf-8")
    model = ScriptedModel(["42"])
    rg.create_reflexion_agent(model, evaluator=is_42, playbook=playbook).invoke({"task": TASK})
    assert "naïve" in model.requests[0]
