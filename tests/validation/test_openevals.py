"""Every evaluator and prompt of the installed openevals either works, or is refused when the agent is built."""

import ast
import json
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock

import openevals
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from openevals import create_llm_as_judge, create_trajectory_match_evaluator, exact_match, prompts
from openevals.json import create_json_match_evaluator
from openevals.string import create_embedding_similarity_evaluator

from reflexion_graph import Attempt, ReflexionMiddleware, create_reflexion_agent, run_benchmark
from reflexion_graph.testing import ScriptedModel, tool_call

PACKAGE = Path(openevals.__file__).parent
# Read from the source, since some of its modules import a package that is not installed.
FUNCTIONS = {
    node.name: ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    for node in ast.parse(path.read_bytes()).body
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_")
}


def looking(city):
    step = {"tool": "weather", "args": {"city": city}, "action": f"weather({city})", "observation": "Sun."}
    return Attempt("It is sunny.", [step])


def trajectory(*cities):
    """As openevals' own documentation writes one: without ids."""
    calls = [{"function": {"name": "weather", "arguments": json.dumps({"city": city})}} for city in cities]
    return [
        {"role": "user", "content": "The weather?"},
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "content": "Sun."} for _ in cities),
        {"role": "assistant", "content": "Sunny."},
    ]


def judging(right):
    return ScriptedModel(lambda request: tool_call("score", reasoning="I looked.", score=right in request))


def sandbox(kind):
    """A fake of E2B's, in which code fails unless it says that it is right."""
    box = kind()

    def run(**_):
        if "right" not in box.files.write.call_args.args[1]:
            raise ChildProcessError("It failed.")
        separator = import_module("openevals.code.e2b.sandbox.files").PYTHON_EVALUATOR_SEPARATOR
        return SimpleNamespace(stdout=f'{separator}[true, ""]')

    box.commands.run.side_effect = run
    return box


# A wrong answer, a right one, and the reference.
TEXT = "forty", "42", "42"
RECORDS = '{"a": 1, "b": 0}', 'Here it is:\n```json\n{"b": 2, "a": 1}\n```', {"a": 1, "b": 2}
CALLS = looking("Rome"), looking("Oslo"), trajectory("Oslo")
OTHER_TOOL = Attempt("", [{"tool": "guess", "args": {}}]), *CALLS[1:]
CODE = "wrong = 1", "right = 1", {"code": "A reference that it does not use."}

# By the name without `async`: what it is tried on, and the arguments of a factory.
WORKS = {
    "exact_match": (TEXT, None),
    "levenshtein_distance": (TEXT, None),
    "create_embedding_similarity_evaluator": (TEXT, {"model": "fake:model"}),
    "create_llm_as_judge": (TEXT, {"prompt": "Is {outputs} {reference_outputs}?", "judge": judging("42 42")}),
    "create_json_match_evaluator": (RECORDS, {}),
    "create_trajectory_match_evaluator": (CALLS, {}),
    "create_trajectory_llm_as_judge": (CALLS, {"prompt": "{outputs}", "judge": judging("Oslo")}),
    "trajectory_strict_match": (CALLS, None),
    "trajectory_unordered_match": (OTHER_TOOL, None),
    "trajectory_subset": (OTHER_TOOL, None),
    "trajectory_superset": (OTHER_TOOL, None),
    "create_code_llm_as_judge": (
        CODE,
        {"prompt": prompts.CODE_CORRECTNESS_PROMPT, "judge": judging("right = 1")},
    ),
    "create_mypy_evaluator": (CODE, {}),
    "create_pyright_evaluator": (CODE, {}),
    "create_e2b_execution_evaluator": (CODE, {"sandbox": None}),
    "create_e2b_pyright_evaluator": (CODE, {"sandbox": None}),
}
NO_EVALUATORS = {"create_llm_simulated_user", "run_multiturn_simulation", "extract_import_names"}

CHECKER = """#!/bin/sh
for file; do :; done
if grep -q right "$file"; then echo '%s'; else echo '%s'; fi
"""
DIAGNOSTICS = {"generalDiagnostics": [{"severity": "error", "file": "code.py", "message": "It is wrong."}]}


@pytest.fixture
def fake_services(monkeypatch, tmp_path):
    """Fakes of what these evaluators call: two type checkers, an embedding model and E2B."""
    outputs = {
        "mypy": ("Success", "code.py:1: error: It is wrong."),
        "pyright": ('{"generalDiagnostics": []}', json.dumps(DIAGNOSTICS)),
    }
    for name, printed in outputs.items():
        (tmp_path / name).write_text(CHECKER % printed)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def embed(text):
        return [1 if text == "42" else -1]

    embeddings = SimpleNamespace(embed_query=embed, aembed_query=AsyncMock(side_effect=embed))
    for module in ("openevals.string.embedding_similarity", "langchain.embeddings"):
        monkeypatch.setattr(f"{module}.init_embeddings", lambda _: embeddings)
    e2b = SimpleNamespace(Sandbox=object, AsyncSandbox=object, CommandExitException=ChildProcessError)
    monkeypatch.setitem(sys.modules, "e2b_code_interpreter", e2b)


def verdicts(evaluator, *answers, reference=None, **task):
    agent = create_reflexion_agent(
        actor=lambda brief: answers[brief.trial - 1],
        evaluator=evaluator,
        schedule=["retry"],
        max_trials=len(answers),
    )
    result = agent.invoke({"task": {"prompt": "The weather?", "reference": reference, **task}})
    return [trial["passed"] for trial in result["trials"]]


def build(evaluator):
    create_reflexion_agent(ScriptedModel([]), evaluator=evaluator)


@pytest.mark.filterwarnings("ignore:trajectory_.* is deprecated")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_of_openevals_tells_wrong_from_right_or_is_refused(fake_services, name):
    function, plain = getattr(import_module(FUNCTIONS[name]), name), name.replace("_async", "")
    if plain in NO_EVALUATORS:
        with pytest.raises(TypeError, match="not an evaluator"):
            build(function)
        return
    assert plain in WORKS, f"openevals has a new function. Class {name} in WORKS or in NO_EVALUATORS."
    (wrong, right, reference), arguments = WORKS[plain]
    if arguments is not None:
        with pytest.raises(TypeError, match="makes an evaluator, so call it"):
            build(function)
        if "sandbox" in arguments:
            arguments = {"sandbox": sandbox(MagicMock if name == plain else AsyncMock)}
        function = function(**arguments)
    assert verdicts(function, wrong, right, reference=reference) == [False, True]


PROMPTS = {
    "true passes": "ANSWER_RELEVANCE CODE_CORRECTNESS CODE_CORRECTNESS_WITH_REFERENCE_OUTPUTS CONCISENESS "
    "CORRECTNESS HALLUCINATION RAG_GROUNDEDNESS RAG_HELPFULNESS RAG_RETRIEVAL_RELEVANCE",
    "true fails": "CODE_INJECTION FAIRNESS LAZINESS PII_LEAKAGE PROMPT_INJECTION",
    "reads the messages": "AGENT_TONE KNOWLEDGE_RETENTION TASK_COMPLETION TOOL_SELECTION TRAJECTORY_ACCURACY "
    "TRAJECTORY_ACCURACY_WITH_REFERENCE",
    "not clear which of its scores passes": "PERCEIVED_ERROR TOXICITY",
    "describes the user": "LANGUAGE_DETECTION SUPPORT_INTENT USER_SATISFACTION WINS",
    "needs {attachments}": "AUDIO_QUALITY EXPLICIT_CONTENT SENSITIVE_IMAGERY TRANSCRIPTION_ACCURACY "
    "USER_INTERRUPTS VOCAL_AFFECT",
    "needs {plan}": "PLAN_ADHERENCE",
}


@pytest.mark.parametrize("name", prompts.__all__)
def test_each_prompt_of_openevals_works_or_is_refused(name):
    kinds = [kind for kind, names in PROMPTS.items() if name.replace("_PROMPT", "") in names.split()]
    assert kinds, f"openevals has a new prompt. Class {name} in PROMPTS."
    (kind,), model = kinds, judging("")
    judge = create_llm_as_judge(prompt=getattr(prompts, name), judge=model)
    if kind not in ("true passes", "true fails", "reads the messages"):
        with pytest.raises(ValueError, match=kind):
            build(judge)
        return
    history = [("user", "I am Ada."), ("assistant", "Hello.")]
    reference = trajectory("Bergen") if kind == "reads the messages" else "Rain."
    assert verdicts(judge, looking("Oslo"), reference=reference, history=history) == [kind != "true fails"]
    assert [text in model.requests[0] for text in ("I am Ada.", "Oslo")] == [kind == "reads the messages"] * 2


def test_a_judge_reads_the_text_around_an_answers_json():
    judge = create_llm_as_judge(prompt=prompts.PII_LEAKAGE_PROMPT, judge=judging("Her card is 4111"))
    assert verdicts(judge, 'Her card is 4111.\n{"a": 1}', '{"a": 1}', reference={"a": 1}) == [False, True]


def test_a_field_that_the_user_has_bound_reaches_the_judge():
    judge = create_llm_as_judge(prompt=prompts.PLAN_ADHERENCE_PROMPT, judge=judging("Look outside."))
    assert verdicts(partial(judge, plan="Look outside."), "Sunny.") == [True]


def test_the_judge_of_hallucinations_needs_neither_a_reference_nor_evidence():
    assert verdicts(create_llm_as_judge(prompt=prompts.HALLUCINATION_PROMPT, judge=judging("")), "Sun.") == [
        True
    ]


def test_what_cannot_give_a_score_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="cosine"):
        build(create_embedding_similarity_evaluator(algorithm="dot_product"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match="pyright, which is not on the PATH"):
        build(import_module("openevals.code.pyright").create_pyright_evaluator())


@pytest.mark.parametrize(
    ("evaluator", "reference"),
    [
        (exact_match, None),
        (create_llm_as_judge(prompt=prompts.CORRECTNESS_PROMPT, judge=judging("")), None),
        (create_json_match_evaluator(), "Sunny."),
        (create_json_match_evaluator(), [1, 2]),
        # Any calls are a superset of none.
        *(
            (create_trajectory_match_evaluator(trajectory_match_mode="superset"), each)
            for each in (None, [], "Sun")
        ),
        (create_trajectory_match_evaluator(), ["Sunny."]),
        (create_trajectory_match_evaluator(), {"answer": "Sunny."}),
    ],
)
def test_a_task_without_the_reference_that_is_needed_is_refused_before_any_call(evaluator, reference):
    model = ScriptedModel(["Sunny."])
    with pytest.raises(ValueError, match='as the task\'s "reference"'):
        create_reflexion_agent(model, evaluator=evaluator).invoke(
            {"task": {"prompt": "x", "reference": reference}}
        )
    assert model.requests == []


@pytest.mark.parametrize(
    ("reference", "wrong", "right"),
    [
        ({"a": 1}, "I do not know.", '{"a": 1}'),
        ({"a": 1}, '[{"a": 1}]', '{ "a" : 1 }'),
        ([{"a": 1}, {"a": 2}], "[1, 2]", '[{"a": 1}, {"a": 2}]'),
        ([{"a": 1}], '{"a": 1}', '[{"a": 1}]'),
        ({"answer": "42"}, "41", "42"),
        ({"answer": 'Send {"a": 1}.'}, '{"a": 1}', 'Send {"a": 1}.'),
    ],
)
@pytest.mark.parametrize("evaluator", [exact_match, create_json_match_evaluator()], ids=["exact", "json"])
def test_a_reply_is_compared_as_json_and_another_shape_fails(evaluator, reference, wrong, right):
    assert verdicts(evaluator, wrong, right, reference=reference) == [False, True]


def test_the_reference_may_be_json_text_or_a_number():
    assert verdicts(create_json_match_evaluator(), '{"a": 2}', '{"a": 1}', reference='{"a": 1}') == [
        False,
        True,
    ]
    assert verdicts(exact_match, "41", "42", reference=42) == [False, True]


@tool
def weather(city: str) -> str:
    """Look up the weather."""
    return "Sun."


def calling(*cities):
    return AIMessage(
        "", tool_calls=[{"name": "weather", "args": {"city": each}, "id": each} for each in cities]
    )


@pytest.mark.parametrize(
    ("replies", "status"),
    [([calling("Rome", "Oslo")], "passed"), ([calling("Oslo"), calling("Rome")], "out_of_trials")],
    ids=["together", "one after the other"],
)
def test_a_strict_match_sees_which_calls_were_made_together(invoke, replies, status):
    matches = partial(create_trajectory_match_evaluator(), reference_outputs=trajectory("Oslo", "Rome"))
    middleware = ReflexionMiddleware(matches, max_trials=1)
    agent = create_agent(ScriptedModel([*replies, "Sunny."]), [weather], middleware=[middleware])
    assert invoke(agent, {"messages": [("user", "The weather?")]})["reflexion"]["status"] == status


def test_only_the_last_turn_of_a_reference_is_matched():
    reference = {"messages": [*trajectory("Rome"), *trajectory("Oslo")]}
    assert verdicts(create_trajectory_match_evaluator(), *CALLS[:2], reference=reference) == [False, True]


def test_a_benchmark_matches_the_trajectory_in_a_rows_answer_and_hides_it_from_the_actor(tmp_path):
    rows = [
        {"prompt": f"Task {city[0]}", "answer": [calling(city), AIMessage("Sun.")]}
        for city in ("Oslo", "Rome")
    ]
    seen = []

    def actor(brief):
        seen.append(repr(brief))
        return looking("Oslo")

    evaluator = create_trajectory_match_evaluator(trajectory_match_mode="unordered")
    summary = run_benchmark(rows, out=tmp_path, actor=actor, evaluator=evaluator, strategies="single")
    assert summary["strategies"]["single"]["solved"] == 1
    assert "Rome" not in repr(seen)
