import logging

import pytest
from deepagents import create_deep_agent
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ModelRetryMiddleware, PIIMiddleware, SummarizationMiddleware
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langsmith.evaluation import EvaluationResult
from openevals.exact import exact_match, exact_match_async
from openevals.json import create_json_match_evaluator

from examples import retriever
from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

TASK = {"task": {"prompt": "Six times seven?", "reference": "42"}}


def calling(name, id="call", **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": id}])


@tool
def look(word: str) -> str:
    """Look a word up."""
    return f"About {word}."


def langsmith_style(inputs: dict, outputs: dict, reference_outputs: dict) -> bool:
    return outputs["answer"] == reference_outputs["answer"] and "Six" in inputs["task"]


@pytest.mark.parametrize(
    "evaluator",
    [
        exact_match,
        exact_match_async,
        langsmith_style,
        lambda outputs: EvaluationResult(key="right", score=outputs == "42"),
        lambda outputs: {"results": [{"key": "a", "score": 1}, {"key": "b", "score": outputs == "42"}]},
        RunnableLambda(lambda submission: submission.answer == submission.reference),
        ChatPromptTemplate(["{answer}"]) | RunnableLambda(lambda prompt: prompt.messages[0].text == "42"),
    ],
)
def test_evaluators_of_other_libraries_work_as_they_are(invoke, evaluator):
    agent = create_reflexion_agent(ScriptedModel(["41", "42"]), evaluator=evaluator, schedule=["retry"])
    assert [trial["passed"] for trial in invoke(agent, TASK)["trials"]] == [False, True]


def test_openevals_compares_structured_output_field_by_field():
    replies = ScriptedModel(['{"a": 1, "b": 0}', '{"b": 2, "a": 1}'])
    agent = create_reflexion_agent(
        replies,
        response_format={"type": "object"},
        evaluator=create_json_match_evaluator(),
        schedule=["retry"],
    )
    trials = agent.invoke({"task": {"prompt": "x", "reference": {"a": 1, "b": 2}}})["trials"]
    assert [trial["score"] for trial in trials] == [0.5, 1]


def test_the_keys_of_a_dictionary_are_honoured():
    agent = create_reflexion_agent(
        actor=lambda _: "x", evaluator=lambda _: {"score": 0.9, "passed": True, "feedback": "fine"}
    )
    (trial,) = agent.invoke(TASK)["trials"]
    assert (trial["passed"], trial["score"], trial["feedback"]) == (True, 0.9, "fine")


@pytest.mark.parametrize("verdict", [{"passed": "false"}, {"grade": "A"}, {"score": None}, {}, []])
def test_a_dictionary_that_means_nothing_is_an_error(verdict):
    with pytest.raises(TypeError, match="evaluator"):
        create_reflexion_agent(actor=lambda _: "x", evaluator=lambda _: verdict).invoke(TASK)


class Manual(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("The warranty lasts two years.", metadata={"source": "manual"})]


def test_a_question_over_a_retriever_is_judged_by_openevals(invoke):
    judge = ScriptedModel(
        [
            calling("score", reasoning="The passage says two.", score=False),
            calling("score", reasoning="Yes.", score=True),
        ]
    )
    model = ScriptedModel(["Answer: one year", "I did not read the passage.", "Answer: two years"])
    result = invoke(retriever.build(model, judge, Manual()), {"task": "How long is the warranty?"})
    assert (result["answer"], result["usage"]["calls"]) == ("two years", 5)
    assert result["trials"][0]["feedback"] == "The passage says two."
    assert "The warranty lasts two years." in judge.requests[0]


def test_a_runnable_over_messages_is_an_actor(invoke):
    chain = ScriptedModel(["42"]) | StrOutputParser()
    result = invoke(create_reflexion_agent(actor=chain, evaluator=exact_match), TASK)
    assert (result["status"], result["usage"]["calls"]) == ("passed", 1)


class Account(AgentState):
    plan: str


def test_an_agents_own_state_goes_in_and_comes_out(invoke):
    agent = create_agent(ScriptedModel(["42"]), state_schema=Account)
    loop = create_reflexion_agent(actor=agent, evaluator=lambda s: s.state["plan"] == "gold")
    result = invoke(loop, {**TASK, "plan": "gold"})
    assert (result["status"], result["plan"]) == ("passed", "gold")


def test_a_deep_agents_files_are_those_of_the_best_trial():
    script = [
        each
        for text in ("good", "worse")
        for each in (calling("write_file", file_path="/a.txt", content=text), f"Wrote {text}.")
    ]
    loop = create_reflexion_agent(
        actor=create_deep_agent(ScriptedModel(script)),
        evaluator=lambda s: 0.5 if "good" in str(s.state["files"]["/a.txt"]) else 0.1,
        max_trials=2,
    )
    files = loop.invoke({**TASK, "files": {"/given.txt": {"content": "kept", "encoding": "utf-8"}}})["files"]
    assert sorted(files) == ["/a.txt", "/given.txt"]
    assert "good" in str(files["/a.txt"])


def test_a_summary_hides_no_tool_call_from_the_evaluator(invoke):
    summarizing = SummarizationMiddleware(
        ScriptedModel(lambda _: "So far."), trigger=("messages", 4), keep=("messages", 2)
    )
    model = ScriptedModel([*(calling("look", word, word=word) for word in "abcd"), "42"])
    result = invoke(
        create_reflexion_agent(
            actor=create_agent(model, [look], middleware=[summarizing]), evaluator=exact_match
        ),
        TASK,
    )
    assert [step["observation"] for step in result["trials"][0]["steps"]] == [
        f"About {word}." for word in "abcd"
    ]


def test_a_redacted_request_does_not_make_the_history_count_as_calls():
    agent = create_agent(
        ScriptedModel([calling("look", word="a"), "42"]), [look], middleware=[PIIMiddleware("email")]
    )
    history = [
        ("user", "Hello"),
        calling("look", "old", word="z"),
        {"role": "tool", "content": "Z", "tool_call_id": "old"},
        ("assistant", "Hi"),
    ]
    result = create_reflexion_agent(actor=agent, evaluator=lambda _: True).invoke(
        {"task": {"prompt": "I am a@example.com", "history": history}}
    )
    assert (result["usage"]["calls"], len(result["trials"][0]["steps"])) == (2, 1)


def test_an_agents_retries_do_not_turn_a_spent_budget_into_an_answer(invoke, caplog):
    usage = {"input_tokens": 50, "output_tokens": 50, "total_tokens": 100}
    model = ScriptedModel([calling("look", word="a").model_copy(update={"usage_metadata": usage})])
    agent = create_agent(model, [look], middleware=[ModelRetryMiddleware(initial_delay=0)])
    result = invoke(create_reflexion_agent(actor=agent, evaluator=lambda _: True, token_budget=10), TASK)
    assert (result["status"], result["answer"]) == ("out_of_budget", None)
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_wrapped_agent_shows_in_the_picture_and_in_the_stream():
    loop = create_reflexion_agent(actor=create_agent(ScriptedModel(["42"]), [look]), evaluator=exact_match)
    assert "actor:tools" in loop.get_graph(xray=True).nodes
    assert [chunk.text for _, (chunk, _) in loop.stream(TASK, stream_mode="messages", subgraphs=True)] == [
        "42"
    ]
