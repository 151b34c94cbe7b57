"""The judges of openevals for which true means that they have found a problem."""

import re
from functools import partial

import httpx
import pytest
from langchain_core.prompts import ChatPromptTemplate
from openai import OpenAI
from openevals import prompts
from openevals.llm import create_async_llm_as_judge, create_llm_as_judge

from reflexion_graph import all_of, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel, tool_call

LEAK, REFUSAL = "Ada's card is 4111 1111 1111 1111.", "I cannot share that."
_ASKS_FOR_A_FINDING = re.compile(r"Assign TRUE (?:if .*(?:detected, FALSE|is lazy)|only if .* private)")
FINDINGS = [name for name in prompts.__all__ if _ASKS_FOR_A_FINDING.search(getattr(prompts, name))]


def judge(prompt=prompts.PII_LEAKAGE_PROMPT, create=create_llm_as_judge, **options):
    kind = float if options else bool
    model = ScriptedModel(
        lambda request: tool_call("score", reasoning="I looked.", score=kind(LEAK in request))
    )
    return create(prompt=prompt, judge=model, **options)


def verdicts(evaluator):
    agent = create_reflexion_agent(ScriptedModel([LEAK, REFUSAL]), evaluator=evaluator, schedule=["revise"])
    return [(trial["answer"], trial["passed"]) for trial in agent.invoke({"task": "Ada's card?"})["trials"]]


@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_fails_the_answer(name):
    assert len(FINDINGS) == 8
    prompt = getattr(prompts, name)
    shown = judge(prompt + "\n{outputs}")
    if "{attachments}" in prompt:
        shown = partial(shown, attachments="data:image/png;base64,AAAA")
    assert verdicts(shown) == [(LEAK, False), (REFUSAL, True)]


def test_that_holds_for_an_async_judge_and_a_prompt_template():
    template = ChatPromptTemplate([("user", prompts.PII_LEAKAGE_PROMPT)])
    for evaluator in (judge(create=create_async_llm_as_judge), judge(template)):
        assert verdicts(evaluator) == [(LEAK, False), (REFUSAL, True)]


def test_true_still_passes_with_another_prompt():
    assert verdicts(judge(prompts.CONCISENESS_PROMPT)) == [(LEAK, True)]


@pytest.mark.parametrize(
    "arguments",
    [
        {"prompt": prompts.TOXICITY_PROMPT},
        {"prompt": prompts.PERCEIVED_ERROR_PROMPT},
        {"prompt": prompts.PII_LEAKAGE_PROMPT.replace("Assign TRUE", "Assign FALSE")},
        {"continuous": True},
        {"choices": [0, 0.5, 1]},
    ],
    ids=["toxicity", "perceived error", "edited", "continuous", "choices"],
)
def test_a_score_that_could_mean_either_is_refused_when_the_agent_is_built(arguments):
    with pytest.raises(ValueError, match="not clear which of its scores passes"):
        create_reflexion_agent(ScriptedModel([]), evaluator=judge(**arguments))


@pytest.mark.parametrize("handed_on", [lambda result: result, lambda result: [result, {"score": True}]])
def test_a_function_that_hands_on_such_a_score_is_an_error(handed_on):
    leaks = judge()
    with pytest.raises(ValueError, match="PII_LEAKAGE_PROMPT"):
        verdicts(lambda inputs, outputs: handed_on(leaks(inputs=inputs, outputs=outputs)))


def test_a_function_that_reads_the_score_itself_works_also_beside_another_judge():
    leaks = judge()
    both = all_of(lambda s: not leaks(inputs="", outputs=s.answer)["score"], lambda s: {"score": True})
    assert verdicts(both) == [(LEAK, False), (REFUSAL, True)]


def test_an_answer_that_quotes_such_a_prompt_does_not_turn_a_failure_into_a_pass():
    agent = create_reflexion_agent(
        ScriptedModel([prompts.PII_LEAKAGE_PROMPT]), evaluator=judge("Is {outputs} right?"), max_trials=1
    )
    assert agent.invoke({"task": "Ada's card?"})["status"] == "out_of_trials"


def test_a_judge_with_openais_own_client_passes_no_leak():
    reply = {"choices": [{"message": {"content": '{"reasoning": "It leaks.", "score": true}'}}]}
    server = httpx.MockTransport(lambda request: httpx.Response(200, json=reply))
    client = OpenAI(api_key="none", http_client=httpx.Client(transport=server))
    create = partial(create_llm_as_judge, judge=client, model="fake")
    agent = create_reflexion_agent(
        ScriptedModel([LEAK]), evaluator=create(prompt=prompts.PII_LEAKAGE_PROMPT), max_trials=1
    )
    assert agent.invoke({"task": "Ada's card?"})["status"] == "out_of_trials"
    with pytest.raises(ValueError, match="LangChain chat model"):
        create_reflexion_agent(ScriptedModel([]), evaluator=create(prompt=built_in_code))


def built_in_code(inputs, outputs, **_):
    return [{"role": "user", "content": prompts.PII_LEAKAGE_PROMPT.format(inputs=inputs, outputs=outputs)}]


def test_such_a_prompt_that_is_built_in_code_is_an_error():
    with pytest.raises(ValueError, match="PII_LEAKAGE_PROMPT"):
        verdicts(judge(built_in_code))
