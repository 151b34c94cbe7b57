import pytest
from langchain_core.tracers.langchain import LangChainTracer
from langgraph.store.memory import InMemoryStore
from langsmith import Client, tracing_context
from langsmith.anonymizer import create_anonymizer
from langsmith.utils import get_env_var

from reflexion_graph import Evaluation, Lessons, create_reflexion_agent, run_benchmark
from reflexion_graph.testing import ScriptedModel

ANONYMIZER = create_anonymizer([{"pattern": "Lovelace", "replace": "<name>"}])


def traced(langsmith, client, feedback, runs=1, **options):
    model = ScriptedModel(lambda _: "Always greet a Lovelace politely." if options else "Hello.")
    agent = create_reflexion_agent(
        model,
        actor=lambda _: "Hi.",
        evaluator=lambda _: Evaluation(True, feedback=feedback, basis=feedback),
        **options,
    )
    for _ in range(runs):
        agent.invoke({"task": "Greet me."}, {"callbacks": [LangChainTracer(client=client)]})
    client.flush()
    return langsmith.feedback_under("reflexion", runs) + langsmith.feedback_under("evaluation", runs)


@pytest.mark.parametrize(
    "masking",
    [
        {"hide_inputs": True},
        {"hide_outputs": lambda _: {}},
        {"hide_metadata": True},
        {"anonymizer": ANONYMIZER},
    ],
    ids=lambda masking: next(iter(masking)),
)
def test_a_masked_trace_gets_the_verdict_and_none_of_the_evaluators_text(langsmith, masking):
    feedback = traced(langsmith, Client(**masking), "Her name is Lovelace.")
    assert [each["value"] for each in feedback] == ["passed"] * 2
    assert "Lovelace" not in repr(feedback)


def test_with_inputs_and_outputs_hidden_no_text_arrives_not_even_a_lessons(langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_HIDE_INPUTS", "true")
    monkeypatch.setenv("LANGSMITH_HIDE_OUTPUTS", "true")
    get_env_var.cache_clear()
    traced(langsmith, Client(), "Her name is Lovelace.", 2, lessons=Lessons(), store=InMemoryStore())
    assert any(run["extra"]["metadata"].get("lessons") for run in langsmith.runs.values())
    assert b"Lovelace" not in langsmith.received


def test_a_key_in_the_evaluators_text_is_blanked_out(langsmith, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "shop-0123456789")
    feedback = traced(langsmith, Client(), "401 for shop-0123456789")
    assert [each["comment"] for each in feedback] == ["401 for [SHOP_API_KEY]"] * 2
    assert "0123456789" not in repr(feedback)


def bench(out, **options):
    rows = [{"id": "Lovelace", "prompt": "Who is Lovelace?", "answer": "A writer"}]
    run_benchmark(rows, out=out, model=ScriptedModel(lambda _: "Lovelace"), strategies="single", **options)


def test_a_key_alone_uploads_no_benchmark(langsmith, tmp_path):
    bench(tmp_path)
    assert (langsmith.received, langsmith.projects) == (b"", [])


@pytest.mark.parametrize(("asked", "uploads"), [(None, 1), (False, 0)])
def test_a_benchmark_is_uploaded_while_tracing_is_on_unless_that_is_refused(
    langsmith, tmp_path, asked, uploads
):
    client = Client()
    with tracing_context(enabled=True, client=client):
        bench(tmp_path, langsmith=asked)
    client.flush()
    assert [each["inputs"]["prompt"] for each in langsmith.examples] == ["Who is Lovelace?"] * uploads


@pytest.mark.parametrize("variable", ["LANGSMITH_HIDE_INPUTS", "LANGSMITH_HIDE_OUTPUTS", None])
def test_a_masked_upload_has_scores_and_no_text(langsmith, tmp_path, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(variable, "true")
    with tracing_context(client=None if variable else Client(anonymizer=ANONYMIZER)):
        bench(tmp_path, langsmith=True)
    assert [each["score"] for each in langsmith.feedback] == [0]
    assert b"Lovelace" not in langsmith.received


def test_an_upload_without_a_key_is_refused_before_any_run(tmp_path):
    with pytest.raises(ValueError, match="Set LANGSMITH_API_KEY"):
        bench(tmp_path / "out", langsmith=True)
    assert not (tmp_path / "out").exists()
