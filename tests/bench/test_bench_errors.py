import json
import socket

import pytest
import servers
from benching import QUESTIONS, learns, solved, student
from benching import bench as bench
from benching import quick as quick
from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from servers import failure

from reflexion_graph import Evaluation, human, load_model, run_benchmark
from reflexion_graph.testing import ScriptedModel


def test_a_run_whose_longer_request_overflows_counts_with_its_best_attempt(tmp_path):
    answer = student(learns)

    def reply(request):
        overflows = "Question 0?" in request and "Your previous attempt" in request
        return ContextOverflowError("too long") if overflows else answer(request)

    summary = run_benchmark(
        QUESTIONS[:2], out=tmp_path, model=ScriptedModel(reply), strategies="single,reflexion", max_trials=2
    )
    assert summary["comparisons"][0]["tasks"] == 2
    assert summary["comparisons"][0]["solved"] == [1, 0]
    assert "(reflexion 1). Each counts with its best attempt" in summary["warning"]
    assert "Each counts with its best attempt" in (tmp_path / "report.html").read_text()


def test_a_task_that_only_one_strategy_is_refused_counts_against_it(tmp_path):
    answer = student(lambda request: True)
    strong = ScriptedModel(lambda request: ModelRefusalError("no") if "0?" in request else answer(request))
    summary = run_benchmark(
        QUESTIONS[:2],
        out=tmp_path,
        model=ScriptedModel(answer),
        escalate_to=strong,
        strategies="single,strong",
    )
    assert summary["comparisons"][0]["solved"] == [1, 2]


def test_a_run_that_ends_unverified_is_not_left_out_for_its_strategy_alone(tmp_path):
    summary = run_benchmark(
        ["one"],
        out=tmp_path,
        actor=lambda brief: str(brief.trial),
        evaluator=lambda submission: Evaluation(False if submission.answer == "1" else None),
        strategies="single,feedback",
    )
    assert summary["comparisons"][0]["tasks"] == 1


@pytest.mark.parametrize(
    "error",
    [
        failure(400, "Your credit balance is too low to access the API."),
        failure(400, "Wording that no table knows."),
        failure(429, "no quota", code="insufficient_quota"),
    ],
)
@pytest.mark.parametrize("after", [3, 4, 8])
def test_an_empty_account_stops_the_benchmark_and_costs_no_task(bench, provider, error, after):
    answer = provider.replies
    provider.replies = lambda request: error if len(provider.requests) > after else answer(request)
    stopped = bench("--concurrency", 1)
    assert stopped.status == 3
    assert "the same command resumes" in stopped.err
    provider.replies = answer
    assert solved(bench("--json").json()) == {"single": 0, "reflexion": 3}


def test_a_bad_request_that_only_one_task_meets_leaves_it_out_for_all(bench, provider):
    answer = provider.replies
    provider.replies = lambda request: failure(400, "Unheard of.") if "1?" in request else answer(request)
    summary = bench("--json", "--min-solved", 0.9).json()
    assert [(each["tasks"], each["faults"]) for each in summary["strategies"].values()] == [(2, 1), (2, 1)]
    assert not summary["gate"]["passed"]


def test_an_error_on_every_task_is_written_against_none_and_can_be_corrected(bench, provider, tmp_path):
    answer, provider.replies = provider.replies, lambda request: failure(400, "Unsupported parameter.")
    assert bench("--model", "mistyped").status == 3
    assert not (tmp_path / "out/results.jsonl").exists()
    provider.replies = answer
    assert bench("--limit", 1).status == 0


def drop(handler):
    handler.close_connection = True


@pytest.mark.parametrize("error", [failure(500), failure(429), drop])
def test_a_burst_of_passing_errors_is_ridden_out(bench, provider, error):
    answer = provider.replies
    provider.replies = lambda request: error if 2 <= len(provider.requests) <= 4 else answer(request)
    assert solved(bench("--json", "--limit", 1).json()) == {"single": 0, "reflexion": 1}
    assert len(provider.requests) == 3 + 3


def test_a_task_with_lasting_server_errors_waits_and_there_is_no_verdict_without_it(
    bench, provider, tmp_path
):
    answer = provider.replies
    provider.replies = lambda request: failure(500) if "1?" in request else answer(request)
    assert bench().status == 3
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert solved(summary)["reflexion"] == 2
    assert "unfinished" in summary["verdict"]
    provider.replies = answer
    assert solved(bench("--json").json())["reflexion"] == 3


def test_an_agent_that_pauses_for_a_person_is_named_as_the_cause(tmp_path):
    with pytest.raises(ValueError, match="the evaluator paused to wait for a person"):
        run_benchmark(["one"], out=tmp_path, actor=lambda brief: "x", evaluator=human())


def test_no_key_reaches_the_results_or_the_report(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdef")
    provider.replies = lambda request: failure(400, f"Bad request from {key}") if "0?" in request else "x"
    model = load_model("any", provider.url.replace("://", "://me:pa55word@"))
    run_benchmark(QUESTIONS[:2], out=tmp_path, model=model, strategies="single")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "Bad request from" in (tmp_path / "report.html").read_text()
    assert key.encode() not in stored
    assert b"pa55word" not in stored


def test_a_model_that_takes_no_temperature_is_sent_none(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setattr(
        "langchain_openai.ChatOpenAI._resolve_model_profile", lambda _: {"temperature": False}
    )
    provider.replies = ["secret0"]
    run_benchmark(QUESTIONS[:1], out=tmp_path, model="openai:fixed", strategies="single")
    assert "temperature" not in provider.bodies[0]


@pytest.fixture
def no_reconnecting(monkeypatch):
    monkeypatch.setattr("httpcore._async.connection.exponential_backoff", lambda factor: iter(int, 1))


def test_a_server_that_is_down_is_named_as_such(bench, no_reconnecting):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        done = bench("--server", url := f"http://127.0.0.1:{ours.getsockname()[1]}")
    assert done.status == 3
    assert f"The server at {url} cannot be reached" in done.err


def test_a_5xx_of_the_server_is_tried_again(bench):
    class Failing(servers.Server):
        asked = 0

        def answer(self, handler, path, content):
            self.asked += 1
            handler.send({}, 502)

    with Failing() as server:
        done = bench("--server", server.address, "--limit", 1)
    assert server.asked == 2
    assert "answered with HTTP 502" in done.err


@pytest.mark.parametrize(("variable", "sent"), [("LANGSMITH_API_KEY", None), ("LANGGRAPH_API_KEY", "a-key")])
def test_a_server_is_sent_only_the_key_that_is_meant_for_it(bench, monkeypatch, variable, sent):
    class Locked(servers.Server):
        def answer(self, handler, path, content):
            self.key = handler.headers.get("x-api-key")
            handler.send({}, 401)

    monkeypatch.setenv(variable, "a-key")
    with Locked() as server:
        done = bench("--server", server.address, "--limit", 1)
    assert server.key == sent
    assert "put that in LANGGRAPH_API_KEY" in done.err


@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "openai:o3"])
def test_our_own_temperature_is_not_sent_to_a_model_that_refuses_one(provider, tmp_path, monkeypatch, model):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.replies = ["secret0"]
    run_benchmark(QUESTIONS[:1], out=tmp_path, model=model, strategies="single")
    assert "temperature" not in provider.bodies[0]


@pytest.mark.parametrize(("empty", "warning"), [(1, None), (3, "75% of the attempts were cut off")])
def test_the_summary_warns_when_many_attempts_could_not_be_evaluated(tmp_path, empty, warning):
    model = ScriptedModel([""] * empty + ["x"] * (4 - empty))
    found = run_benchmark(QUESTIONS[:4], out=tmp_path, model=model, strategies="single")["warning"]
    assert (found and found[:32]) == warning
