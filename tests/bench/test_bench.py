import shutil
import subprocess
import sys

import pytest
from benching import PRICES, QUESTIONS, NamedModel, learns, records, solved, student
from benching import bench as bench
from benching import quick as quick
from conftest import ROOT

from reflexion_graph import run_benchmark
from reflexion_graph.testing import ScriptedModel


@pytest.fixture(scope="module")
def gain(tmp_path_factory):
    """A priced benchmark in which only a reflection leads to the answer."""
    folder, model = tmp_path_factory.mktemp("gain"), NamedModel(student(learns), model_name="cheap")
    summary = run_benchmark(
        QUESTIONS, out=folder, model=model, strategies="retry,reflexion", max_trials=2, prices=PRICES
    )
    return summary, folder, model


def test_a_gain_is_found_at_equal_tokens_and_labelled_as_oracle_feedback(gain):
    assert gain[0]["verdict"].startswith(
        "At equal tokens, with oracle feedback, reflexion helps compared with retry (+100.0 points on 8 tasks"
    )


@pytest.mark.parametrize("unit", ["tokens", "cost"])
def test_the_baseline_gets_further_trials_until_it_has_spent_as_much(gain, unit):
    (comparison,) = (each for each in gain[0]["comparisons"] if each["matched"] == unit)
    assert comparison[unit][1] == pytest.approx(comparison[unit][0], rel=0.04)
    assert max(len(record["trials"]) for record in records(gain[1], "further.jsonl")) > 2


def test_a_shared_first_trial_is_made_once_and_charged_to_each(tmp_path):
    model = ScriptedModel(student(lambda request: True))
    summary = run_benchmark(QUESTIONS[:2], out=tmp_path, model=model)
    assert len(model.requests) == 2
    assert [each["usage"]["calls"] for each in summary["strategies"].values()] == [2] * 4


def test_no_request_holds_a_right_answer(gain):
    assert "secret" not in "".join(gain[2].requests)


def test_the_command_ends_with_the_recommendation_the_verdict_and_a_next_step(bench, provider):
    done = bench("--price", "stand-in=1,2")
    assert done.status == 0
    assert 'agent = create_reflexion_agent(\n    load_model("openai:stand-in",' in done.out
    verdict, _, next_step = done.out.splitlines()[-3:]
    assert verdict.startswith("With its further trials")
    assert next_step.startswith("Next, use the recommended code.")
    assert {body["temperature"] for body in provider.bodies} == {0.7}
    assert not any("seed" in body for body in provider.bodies)


@pytest.mark.parametrize("knows", [True, False])
def test_a_dry_run_calls_nothing_and_bounds_the_calls_and_the_dollars(bench, provider, knows):
    provider.replies = student(lambda request: knows)
    flags = "--price", "stand-in=1,2", "--strategies", "reflexion", "--json"
    estimate = bench("--dry-run", *flags).json()
    assert not provider.requests
    cost = bench(*flags).json()["strategies"]["reflexion"]["usage"]["cost"]
    assert len(provider.requests) <= estimate["most_calls"]
    assert 0 < estimate["cost"][0] <= cost <= estimate["cost"][1]


def test_a_dry_run_never_gives_an_unknown_price_as_zero(bench):
    assert "The cost is unknown" in bench("--dry-run").out


@pytest.mark.parametrize(
    ("strategy", "calls", "shown"),
    [
        ("single", 1, []),
        ("retry", 3, []),
        ("feedback", 3, ["guess", "It did not pass"]),
        ("no-reflection", 3, ["guess", "It did not pass"]),
        ("reflexion", 5, ["guess", "It did not pass", "harder"]),
        ("rethink", 5, ["harder"]),
        ("reflect+retry", 4, []),
        ("self-refine", 6, ["guess", "It did not pass", "judged wrong"]),
    ],
)
def test_each_strategy_shows_the_actor_what_its_definition_says(tmp_path, strategy, calls, shown):
    model = ScriptedModel(student(lambda request: False))
    run_benchmark(QUESTIONS[:1], out=tmp_path, model=model, strategies=[strategy])
    last = model.requests[-2 if strategy == "self-refine" else -1]
    assert len(model.requests) == calls
    assert [text for text in ("guess", "It did not pass", "harder", "judged wrong") if text in last] == shown


def test_with_a_stronger_model_the_defaults_escalate_and_try_it_alone(tmp_path):
    summary = run_benchmark(
        QUESTIONS[:1],
        out=tmp_path,
        model=NamedModel(student(lambda request: False), model_name="cheap"),
        escalate_to=NamedModel(student(lambda request: False), model_name="dear"),
        max_trials=2,
    )
    models = {each["strategy"]: [trial["model"] for trial in each["trials"]] for each in records(tmp_path)}
    assert list(solved(summary)) == ["single", "retry", "feedback", "reflexion", "escalate", "strong"]
    assert models["escalate"] == ["cheap", "dear"]
    assert models["strong"] == ["dear", "dear"]
    assert "Without prices" in summary["warning"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--strategies", "reflect+dance"], "Unknown strategy 'reflect+dance'"),
        (["--strategies", "strong"], "--escalate-to"),
        (["--temperature", 0], "temperature above 0"),
        (["--min-solved", 90], "a rate from 0 to 1"),
        (["--cost-budget", 1], "needs a price"),
        (["--worth", 1], "worth needs a price"),
        (["--worth", "nan"], "dollars above 0"),
        (["--columns", "frage=question"], "FIELD=COLUMN"),
    ],
)
def test_bad_settings_are_refused_before_any_call(bench, provider, flags, message):
    done = bench(*flags)
    assert done.status == 2
    assert message in done.err
    assert not provider.requests


def test_a_cost_budget_stops_the_benchmark_and_a_higher_one_goes_on(bench, provider):
    flags = "--price", "stand-in=1000,1000", "--concurrency", 1, "--json"
    stopped = bench(*flags, "--cost-budget", 0.1)
    assert stopped.status == 1
    assert stopped.json()["recommendation"] is None
    assert len(provider.requests) == 3
    assert bench(*flags, "--cost-budget", 0.1).status == 1
    assert len(provider.requests) == 3
    assert solved(bench(*flags, "--cost-budget", 5).json()) == {"single": 0, "reflexion": 3}
    assert len(provider.requests) == 9


def test_hidden_tests_only_score_and_audit_the_evaluator(tmp_path):
    tasks = [
        {"prompt": "Write f.", "tests": "assert f(1) == 1", "hidden_tests": "assert f(2) == 4  # HIDDEN"},
        {"prompt": "def f(x): pass", "entry_point": "f", "test": "", "visible_tests": ["assert f(1) == 1"]},
    ]
    model = ScriptedModel(lambda request: "def f(x): return x")
    summary = run_benchmark(tasks, out=tmp_path, model=model, strategies="reflexion")
    counts = summary["strategies"]["reflexion"]
    assert {key: counts[key] for key in ("solved", "tasks", "unscored")} == {
        "solved": 0,
        "tasks": 1,
        "unscored": 1,
    }
    assert counts["audit"]["false_passes"] == 1
    assert not summary["oracle_feedback"]
    assert not any(b"HIDDEN" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_ablation_without_self_written_tests_revises_until_the_trials_end(tmp_path):
    model = ScriptedModel(["def f(): return 1", "It may be two.", "def f(): return 2"])
    tasks = [{"prompt": "Write f.", "hidden_tests": "assert f() == 2"}]
    summary = run_benchmark(tasks, out=tmp_path, model=model, strategies="no-self-tests", max_trials=2)
    assert solved(summary) == {"no-self-tests": 1}


@pytest.mark.parametrize("hidden", [False, True])
def test_a_writer_sees_the_rubric_unless_it_is_hidden(tmp_path, hidden):
    model, tasks = ScriptedModel(["Hello."]), [{"prompt": "Greet.", "rubric": "At most 17 words"}]
    run_benchmark(tasks, out=tmp_path, model=model, strategies="single", hide_rubric=hidden)
    assert ("17 words" not in model.requests[0]) == hidden


def test_lessons_are_learnt_on_some_tasks_and_scored_frozen_on_the_others(tmp_path):
    model = ScriptedModel(student(learns))
    summary = run_benchmark(
        QUESTIONS[:3], out=tmp_path, model=model, strategies="reflexion,lessons", max_trials=1
    )
    learnt_on = {each["task_id"] for each in records(tmp_path / "learning")}
    assert solved(summary) == {"reflexion": 0, "lessons": 2}
    assert not learnt_on & {each["task_id"] for each in records(tmp_path)}
    assert sum("You draw" in request for request in model.requests) == len(learnt_on) == 1
    assert summary["learning"]["calls"] == 2
    usages = summary["learning"], summary["strategies"]["lessons"]["usage"]
    spent = sum(usage["input_tokens"] + usage["output_tokens"] for usage in usages)
    assert {each["tokens"][0] for each in summary["comparisons"] if each["strategy"] == "lessons"} == {spent}


def test_lessons_that_went_with_the_checkpoints_are_not_taken_for_none(tmp_path):
    model = ScriptedModel(student(learns))
    given = {"out": tmp_path, "model": model, "strategies": "lessons", "max_trials": 1}
    run_benchmark(QUESTIONS[:3], **given)
    lessons, calls = (tmp_path / "lessons.yaml").read_text(), len(model.requests)
    shutil.rmtree(tmp_path / "checkpoints")
    assert solved(run_benchmark(QUESTIONS[:3], **given)) == {"lessons": 2}  # A finished one needs none.

    results = tmp_path / "results.jsonl"
    results.write_text(results.read_text().splitlines(keepends=True)[0])
    with pytest.raises(ValueError, match="lessons that were learnt are no longer there"):
        run_benchmark(QUESTIONS[:3], **given)
    assert "text:" in lessons
    assert ((tmp_path / "lessons.yaml").read_text(), len(model.requests)) == (lessons, calls)


def test_searches_are_compared_with_the_loop_at_equal_tokens(tmp_path):
    model = ScriptedModel(student(lambda request: False))
    summary = run_benchmark(
        QUESTIONS[:2], out=tmp_path, model=model, strategies="reflexion,lats,beam", max_trials=2
    )
    assert [(each["strategy"], each["baseline"], each["matched"]) for each in summary["comparisons"]] == [
        ("lats", "reflexion", "tokens"),
        ("beam", "reflexion", "tokens"),
    ]
    for each in summary["comparisons"]:
        assert each["tokens"][1] == pytest.approx(each["tokens"][0], rel=0.3)


def test_repeats_of_a_task_count_as_one_task(tmp_path):
    model = ScriptedModel(["secret0", "x"])
    summary = run_benchmark(QUESTIONS[:1], out=tmp_path, model=model, strategies="single", repeats=2)
    assert summary["strategies"]["single"]["tasks"] == 1
    assert solved(summary) == {"single": 0.5}


def test_self_refine_is_never_scored_by_its_own_judge(tmp_path):
    with pytest.raises(ValueError, match="its own work"):
        run_benchmark(["one"], out=tmp_path, evaluator=bool, strategies="self-refine")


def test_a_benchmark_imports_only_the_kind_of_task_that_it_needs(tmp_path):
    program = """
import sys
from reflexion_graph.experiments.bench import benchmark
from reflexion_graph.experiments.datasets import tasks
from reflexion_graph.experiments.export import training
from reflexion_graph.cli import bench, export
tasks.read_tasks([{"prompt": "Greet.", "rubric": "At most 2 words"}, {"prompt": "a", "answer": "b"}])
print(*{name.split(".")[2] for name in sys.modules if name.startswith("reflexion_graph.tasks.")})
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split() == [
        "writing"
    ]


def test_the_function_takes_the_flags_for_models_and_names_the_argument_for_a_misspelt_one(
    provider, tmp_path
):
    provider.replies = ["secret0"]
    given = {"out": tmp_path, "model": "any", "base_url": provider.url, "strategies": "single"}
    run_benchmark(QUESTIONS[:1], temperature=0.5, **given)
    assert provider.bodies[0]["temperature"] == 0.5
    with pytest.raises(TypeError, match="Use oracle=False"):
        run_benchmark(QUESTIONS[:1], no_oracle=True, **given)


def test_another_worth_or_column_only_rewrites_the_report(bench, provider):
    flags = "--price", "stand-in=1,2", "--limit", 1, "--json"
    bench(*flags)
    done = bench(*flags, "--worth", 5, "--by", "answer")
    assert done.status == 0, done.err
    summary = done.json()
    assert (summary["reused"], len(provider.requests), summary["settings"]["worth"]) == (2, 3, 5)
