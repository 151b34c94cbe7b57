import gzip
import json
import random
import re

import pytest
from langchain_core.exceptions import ContextOverflowError
from pages import ATTACK, Page
from servers import failure

from benchmarks.real_models import causes as benchmark
from reflexion_graph import report_runs
from reflexion_graph.experiments.diagnosis.replies import read_causes, read_choice, read_diagnosis
from reflexion_graph.testing import ScriptedModel

KINDS = {"late": "Too slow: It answers late.", "rude": "Bad tone: It is impolite."}


def conversation(number, kind):
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": f"Request {number}."},
        {"role": "assistant", "content": f"A {kind} reply.", "tool_calls": [call]},
        {"role": "tool", "content": "Found.", "tool_call_id": "1"},
        {"role": "assistant", "content": "Goodbye."},
    ]
    return {"messages": messages, "score": int(kind == "good")}


def write_runs(folder, **counts):
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    path = folder / "chats.jsonl"
    path.write_text("".join(json.dumps(conversation(*each)) + "\n" for each in enumerate(kinds)))
    return path


def diagnostician(request):
    """Words each mistake in another way, and knows two causes."""
    if "made these mistakes" in request:
        return "They are:\n1. {late}\n2. **{rude}**".format(**KINDS)
    if request.endswith("Category:"):
        return {"late": "Too slow", "rude": "**Bad tone**"}.get(request.split()[-2], "Other")
    number, kind = re.search(r"Request (\d+).*A (\w+) reply", request, re.S).groups()
    return "I cannot say." if kind == "odd" else f"Step 1: It was {'oh ' * int(number)}so {kind}"


@pytest.fixture
def runs(tmp_path):
    return write_runs(tmp_path, late=2, rude=5, good=3, vague=1, odd=1)


def test_a_model_groups_by_meaning_and_an_unreadable_reply_is_no_cause(runs, tmp_path):
    summary = report_runs(runs, model=ScriptedModel(diagnostician), out=tmp_path / "runs.html")
    found = [(each["feedback"], each["count"], each["by_model"]) for each in summary["failures"]]
    assert found == [(KINDS["rude"], 5, True), (KINDS["late"], 2, True)]
    assert (summary["diagnosis"]["other"], summary["diagnosis"]["unread"]) == (1, 1)
    page = Page(tmp_path / "runs.html")
    page.check_counts()
    assert "I cannot say" not in page.html
    step = page.opened("Diagnosed runs with cause 2")["Run 1"]
    assert (
        step.text()
        == "3. AgentA late reply.\nlook_up({})This step went wrong, in a model's opinionIt was so late"
    )
    assert list(page.opened("Runs without a readable reply")) == ["Run 12"]


def test_the_runs_that_fit_no_first_cause_get_causes_of_their_own(tmp_path):
    def reply(request):
        knows_late = KINDS["late"] in request
        if "made these mistakes" in request:
            return f"1. {KINDS['rude' if 'so rude' in request else 'late']}"
        if "so late\nCategory:" in request and not knows_late:
            return "Bad tone\nNo, that is wrong. Other: No category above fits at all."
        return diagnostician(request)

    runs = write_runs(tmp_path, late=2, rude=5, vague=1)
    summary = report_runs(runs, model=ScriptedModel(reply), out=tmp_path / "runs.html")
    found = [(each["feedback"], each["count"]) for each in summary["failures"]]
    assert found == [(KINDS["rude"], 5), (KINDS["late"], 2)]
    assert (summary["diagnosis"]["other"], summary["diagnosis"]["unread"]) == (1, 0)


def test_causes_are_proposed_from_what_was_done_and_described_from_why(tmp_path):
    def reply(request):
        kinds = re.findall(r"It was (\w+)\.", request)
        if "made these mistakes" in request:
            assert "had to wait" not in request
            return "\n".join(f"{at}. {kind}: Something else." for at, kind in enumerate(kinds, 1))
        if request.endswith("Category:"):
            return kinds[0]
        if "have one cause" in request:
            assert "had to wait" in request
            return "The agent is rude." if kinds[0] == "rude" else "The agent is late."
        number, kind = re.search(r"Request (\d+).*A (\w+) reply", request, re.S).groups()
        return f"Step 1: It was {kind}.\n\n**Why:** The customer had to wait in case {number}."

    runs = write_runs(tmp_path, late=4, slow=3, rude=5)
    summary = report_runs(runs, model=ScriptedModel(reply), out=tmp_path / "runs.html")
    found = [(each["feedback"], each["count"]) for each in summary["failures"]]
    assert found == [("The agent is late.", 7), ("The agent is rude.", 5)]
    reasons = {each["reason"] for each in summary["diagnosis"]["runs"]}
    assert "It was late. The customer had to wait in case 0." in reasons
    Page(tmp_path / "runs.html").check_counts()


@pytest.mark.parametrize(
    "echo",
    [
        "The run failed. No reason was given.",
        "A late reply.",
        "The agent wrongly <what it did>.",
        "The agent <what it did>, but should have <what was right>.",
    ],
)
def test_a_reply_that_repeats_the_step_or_our_own_words_is_no_diagnosis(tmp_path, echo):
    model = ScriptedModel(lambda request: f"Step 1, agent: {echo}")
    summary = report_runs(write_runs(tmp_path, late=1), model=model, out=tmp_path / "runs.html")
    assert (summary["diagnosis"]["unread"], len(model.requests)) == (1, 2)


def test_a_model_that_finds_no_cause_leaves_the_groups_by_words(runs, tmp_path):
    summary = report_runs(
        runs, model=ScriptedModel(lambda request: "Step 3: No such step."), out=tmp_path / "a.html"
    )
    assert [(each["feedback"], each["count"]) for each in summary["failures"]] == [("", 9)]
    assert summary["diagnosis"]["unread"] == 9
    assert summary["next"][0].startswith("Try a stronger model")


def test_a_models_words_stay_text_and_its_prompts_can_be_replaced(runs, tmp_path):
    def reply(request):
        return f"Step 1: {ATTACK}" if request.startswith("Mine.") else f"1. {ATTACK}"

    summary = report_runs(
        runs, model=ScriptedModel(reply), prompts={"diagnose": "Mine."}, out=tmp_path / "a.html"
    )
    assert summary["failures"][0]["feedback"] == ATTACK
    assert not Page(tmp_path / "a.html").all("img, script")


def test_a_large_log_is_sampled_and_its_counts_get_intervals(tmp_path):
    model, runs = ScriptedModel(diagnostician), write_runs(tmp_path, late=15, rude=45)
    summary = report_runs(runs, model=model, limit=20, out=tmp_path / "runs.html")
    assert len(model.requests) == 2 * 20 + 1
    assert sum(each["count"] for each in summary["failures"]) == 60
    for cause, true_count in zip(summary["failures"], (45, 15), strict=True):
        assert cause["interval"][0] <= true_count <= cause["interval"][1] < cause["interval"][0] + 25
    assert "of all 60 (95% interval" in Page(tmp_path / "runs.html").text("#failures li")


def test_a_request_that_is_too_long_is_sent_again_shorter(tmp_path):
    row = conversation(1, "late")
    row["messages"][3]["content"] = "語" * 50_000

    def reply(request):
        return ContextOverflowError("too long") if len(request) > 4000 else diagnostician(request)

    model = ScriptedModel(reply)
    assert (
        report_runs([row], model=model, out=tmp_path / "a.html")["failures"][0]["feedback"] == KINDS["late"]
    )
    assert 4000 < len(model.requests[0]) <= 8000


def test_the_command_stops_at_its_budget_or_an_error_and_resumes_without_paying_twice(cli, provider, runs):
    command = [
        "runs",
        "report",
        runs,
        *provider.flags,
        "--price",
        "stand-in=1000,1000",
        "--concurrency",
        1,
        "--json",
    ]
    estimate = cli(*command, "--dry-run").json()
    assert (estimate["sampled"], provider.requests) == (9, [])
    assert not runs.with_name("chats.diagnoses").exists()

    provider.replies = diagnostician
    stopped = cli(*command, "--cost-budget", 0.2)
    assert (stopped.status, stopped.json()["diagnosis"]["out_of_budget"], len(provider.requests)) == (
        1,
        True,
        2,
    )
    provider.replies = [failure(401)]
    assert cli(*command).status == 3
    provider.replies = diagnostician
    summary = cli(*command).json()
    assert [each["count"] for each in summary["failures"]] == [5, 2]
    assert len(provider.requests) - 1 == len(set(provider.requests)) == 19 <= estimate["most_calls"]
    assert summary["diagnosis"]["usage"]["cost"] < estimate["cost"][1]
    assert cli(*command).json() == summary


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dry-run"], "only with a model"),
        (["--cost-budget", "1"], "only with a model"),
        (["--model", "unpriced", "--base-url", "URL", "--cost-budget", "1"], "--price"),
        (["--model", "nobody:knows"], "Unknown model"),
    ],
)
def test_bad_flags_are_named_before_any_call(cli, provider, runs, flags, message):
    done = cli("runs", "report", runs, *(provider.url if each == "URL" else each for each in flags))
    assert (done.status, provider.requests) == (2, [])
    assert message in done.err


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("paid twice.", 2),
        ("Category: **Paid**", 1),
        ("2. Paid twice: It paid again.", 2),
        ("Paid or Paid twice", None),
        ("Not paid", None),
        ("Sent it to the wrong", 3),
        ("Sent it to", None),
        ("It paid again. Category: Paid twice", 2),
        ("Paid\nNo: Sent it to nobody", None),
        ("", None),
    ],
)
def test_only_one_clear_name_chooses_a_cause(reply, choice):
    causes = [
        "Paid: It paid.",
        "Paid twice: It paid again.",
        "Sent it to the wrong place",
        "Sent it to nobody",
    ]
    assert read_choice(reply, causes) == choice


def test_whatever_a_model_writes_is_read_as_a_step_of_the_agents_a_cause_or_nothing():
    chance = random.Random(0)
    pieces = [
        "Step ",
        "1",
        "3",
        "4",
        ": ",
        "\n",
        "- ",
        "1. ",
        "**",
        "<what it did wrong>",
        "Other",
        "Why: ",
        "word",
        " ",
    ]
    for _ in range(3000):
        reply = "".join(chance.choices(pieces, k=chance.randrange(9)))
        if diagnosis := read_diagnosis(reply, [3]):
            assert diagnosis.step == 3
            assert diagnosis.reason not in ("", "<what it did wrong>")
        assert not {"", "Other"} & set(read_causes(reply) or [])
        assert read_choice(reply, ["Word"]) is None or "word" in reply


def test_no_label_of_a_recorded_conversation_reaches_a_prompt(data, tmp_path):
    with gzip.open(data / "recorded/tau-retail-failures.jsonl.gz", "rt") as file:
        rows = [json.loads(line) for line in file][:3]
    other_labels = [row | {"cause_message": 3, "cause": "LABEL", "category": "LABEL"} for row in rows]
    requests, hits = [], []
    for at, each in enumerate([rows, other_labels]):
        (out := tmp_path / str(at)).mkdir()
        (out / "runs.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, each)).encode()))
        model = ScriptedModel(lambda request: "Step 1: Wrong." if "Feedback:" in request else "1. Wrong.")
        hits.append(
            benchmark.tau(model, out, out / "runs.jsonl.gz")["the diagnosed step is the labelled one"]
        )
        requests.append(model.requests)
    assert requests[0] == requests[1]
    assert hits == [sum(int(row["cause_message"]) == 3 for row in rows), 3]


def test_the_planted_benchmark_gives_no_credit_for_a_merged_or_a_split_cause():
    truth = [name for name, count in zip(benchmark.REFUNDS, (6, 4, 2), strict=True) for _ in range(count)]

    def score(groups):
        found = benchmark.scored(dict(enumerate(groups)), truth)
        return found["order is right"], found["runs in the right cause"]

    assert score("aaaaaabbbbcc") == (True, "12 of 12 (100%)")
    assert score("aaaaaaaaaacc") == (False, "8 of 12 (67%)")
    assert score("aaadddbbbbcc") == (False, "7 of 12 (58%)")
