"""The ready graphs of `langgraph.examples.json`. The server's owner picks the model with REFLEXION_MODEL."""

import os
from typing import Any, NotRequired

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, wrap_model_call
from typing_extensions import TypedDict

from reflexion_graph import (
    Attempt,
    Brief,
    Evaluation,
    ReflexionMiddleware,
    SandboxError,
    Submission,
    as_chat,
    chain_of_thought,
    code_tests,
    create_reflexion_agent,
    create_search_agent,
    exact_match,
    human,
    judge,
    react,
    rubric,
    write_code,
)
from reflexion_graph.engine.models import ModelCache
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.experiments.bench.served import bench_graph
from reflexion_graph.tasks.writing.actor import write_text

MODEL = os.environ.get("REFLEXION_MODEL") or "local"
UNCONFINED = os.environ.get("REFLEXION_UNCONFINED") == "1"


class Rubric(TypedDict):
    """What a good answer must do, one criterion a line."""

    rubric: NotRequired[str]


class RubricTask(TypedDict):
    prompt: str
    data: NotRequired[Rubric]


class RubricInput(TypedDict):
    task: RubricTask | str


class Tests(TypedDict):
    """Asserts or a pytest file. Without them, the model writes its own."""

    tests: NotRequired[str]


class CodeTask(TypedDict):
    prompt: str
    data: NotRequired[Tests]


class CodeInput(TypedDict):
    task: CodeTask | str


class Library(TypedDict):
    """The texts to answer from, by name. The server reads no file for a request."""

    documents: NotRequired[dict[str, str]]


class QuestionTask(TypedDict):
    prompt: str
    data: NotRequired[Library]
    reference: NotRequired[str]


class QuestionInput(TypedDict):
    task: QuestionTask | str


@BuiltinRole
async def _search_or_think(brief: Brief) -> Attempt:
    return await (react() if brief.task["data"].get("documents") else chain_of_thought()).work(brief)


@BuiltinRole
async def _match_or_judge(submission: Submission) -> Evaluation:
    return await (exact_match() if submission.reference else judge()).work(submission)


def _code_evaluator() -> Any:
    """Where code cannot be confined, only the code graph fails, and the server still starts."""
    try:
        return code_tests(unconfined=UNCONFINED)
    except SandboxError as error:
        message = f"{error} For this server, set REFLEXION_UNCONFINED=1."

    def refuse(submission: Submission) -> bool:
        raise SandboxError(message)

    return refuse


_models = ModelCache()


@wrap_model_call
async def _owners_model(request: ModelRequest[Any], handler: Any) -> Any:
    """Loads the model at its first use, so that a missing key does not keep the server from starting."""
    return await handler(request.override(model=await _models.get(MODEL)))


general = create_reflexion_agent(
    MODEL, actor=write_text(), evaluator=rubric(), input_schema=RubricInput, name="general"
)
code = create_reflexion_agent(
    MODEL, actor=write_code(), evaluator=_code_evaluator(), input_schema=CodeInput, name="code"
)
chat = as_chat(create_reflexion_agent(MODEL, evaluator=judge()))
chat_accepted = as_chat(create_reflexion_agent(MODEL, evaluator=judge()), stream="accepted")
middleware = create_agent(
    MissingModel(), middleware=[_owners_model, ReflexionMiddleware(evaluator=judge())], name="middleware"
)
question = create_reflexion_agent(
    MODEL, actor=_search_or_think, evaluator=_match_or_judge, input_schema=QuestionInput, name="question"
)
reviewed = create_reflexion_agent(MODEL, evaluator=human(), name="reviewed")
search = create_search_agent(
    MODEL, actor=write_text(), evaluator=rubric(), input_schema=RubricInput, name="search"
)
bench = bench_graph(MODEL, unconfined=UNCONFINED)
