import io
import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from examples import experiment_design, story
from reflexion_graph import Submission, all_of, create_reflexion_agent, human, judge, rubric, rules
from reflexion_graph.testing import ScriptedModel


def checked(criterion, answer, model):
    task = {"prompt": "Write.", "history": [], "data": {}}
    return rubric([criterion])(Submission(task=task, answer=answer, model=model))


@pytest.mark.parametrize(
    ("criterion", "good", "bad"),
    [
        ("At most 2 words.", "a - b", "a b c"),
        ("Under 2 words", "a", "a b"),
        ("It must be at least 3 characters long", "abc", "ab"),
        ("Between 2 and 3 lines", "a\n\nb", "a"),
        ("Exactly 1 word", "a", ""),
        ('Must include "cat" and "C++"', "A CAT in C++.", "Concatenate C++"),
        ("Does not use 'very' or 'so'", "every", "So good"),
        ("Banned words: foo, bar baz", "bar", "bar\nbaz"),
        (r"Matches /^\d+$/", "12", "a12"),
        ("Valid JSON", "```json\n[]\n```", "[1,"),
        ('JSON schema: {"required": ["a"]}', '{"a": 1}', "{}"),
    ],
)
def test_code_checks_what_it_can(criterion, good, bad):
    model = ScriptedModel([])
    met, missed = checked(criterion, good, model), checked(criterion, bad, model)
    assert (met.passed, missed.passed, bool(missed.feedback), model.requests) == (True, False, True, [])


@pytest.mark.parametrize(
    "criterion",
    ["Each sentence has at most 5 words", "Mentions a cat", "Mentions 'a' or 'b'", 'Uses "tone" well'],
)
def test_the_rest_is_left_to_the_judge(criterion):
    model = ScriptedModel(["1. PASS: It does."])
    assert checked(criterion, "A text.", model).passed
    assert criterion in model.requests[0]


@pytest.mark.parametrize("criteria", ["", "Matches /(/", "JSON schema: {oops}", 'JSON schema: {"type": 5}'])
def test_a_bad_rubric_is_refused(criteria):
    with pytest.raises(ValueError, match="rubric|pattern|schema"):  # noqa: RUF043
        rubric(criteria)


def test_a_schema_fetches_nothing(provider):
    with pytest.raises(ValueError, match="points to nothing"):
        rules(json_schema={"$ref": f"{provider.url}/models"})


@pytest.mark.parametrize(
    ("criterion", "feedback"),
    [
        ('Includes "x"', 'The text lacks "x". Add "x".'),
        ('Must not use "a"', 'The text has "a", which it must not. Remove "a".'),
        ("Under 2 words", "The text has 2 words. Shorten it to at most 1 word."),
        ("Between 2 and 3 lines", "The text has 1 line. Lengthen it to between 2 and 3 lines."),
        ("Matches /^Dear/", "The text does not match the pattern /^Dear/. Rewrite it so that it does."),
    ],
)
def test_a_broken_rule_says_what_to_do(criterion, feedback):
    assert rubric(criterion)(Submission(task=None, model=None, answer="a b")).feedback == f"FAIL: {feedback}"


def test_a_story_reaches_the_judge_only_when_code_is_content():
    model = ScriptedModel(
        [
            "Suddenly it was dark.",
            "Name the lamp, and drop that word.",
            "She left the lamp lit.",
            "1. PASS\n2. PASS",
        ]
    )
    result = story.build(model).invoke({"task": story.TASK})
    assert (result["status"], [trial["usage"]["evaluator"]["calls"] for trial in result["trials"]]) == (
        "passed",
        [0, 1],
    )
    assert all(text in result["trials"][0]["feedback"] for text in ('lacks "lamp"', 'has "suddenly"'))


def test_self_refine_improves_a_design_from_feedback_alone():
    design = {"hypothesis": "It helps.", "groups": ["music", "silence"], "measure": "recall"}
    replies = [
        "{}",
        json.dumps(design),
        "1. PASS\n2. PASS\n3. FAIL: no draw",
        json.dumps(design | {"by": "lot"}),
        "1. PASS\n2. PASS\n3. PASS",
    ]
    model = ScriptedModel(replies)
    result = experiment_design.build(model).invoke({"task": experiment_design.TASK})
    assert (result["status"], result["reflections"], "no draw" in model.requests[3]) == ("passed", [], True)
    assert result["trials"][0]["score"] < result["trials"][1]["score"]


def test_nothing_before_a_person_is_paid_for_twice(invoke):
    model, thread = (
        ScriptedModel(["Draft", "PASS", "mine", "Make it warmer then.", "Warm", "PASS", "mine"]),
        {"configurable": {"thread_id": "1"}},
    )
    evaluator = all_of(judge("Short"), lambda s: s.model.invoke("?").text == "mine", human())
    agent = create_reflexion_agent(model, evaluator=evaluator, checkpointer=InMemorySaver())
    assert invoke(agent, {"task": "x"}, thread)["__interrupt__"][0].value["answer"] == "Draft"
    invoke(agent, Command(resume="Too cold."), thread)
    result = invoke(agent, Command(resume="Yes"), thread)
    assert (result["status"], result["usage"]["calls"], "Too cold." in model.requests[3]) == (
        "passed",
        7,
        True,
    )


def test_a_person_answers_in_the_terminal_or_later(cli, provider, monkeypatch, tmp_path):
    (tmp_path / "rubric.md").write_text("# Rubric\n- At most 3 words\n")
    provider.replies = ["Cold draft", "Make it warmer then.", "Warm draft"]
    monkeypatch.setattr("sys.stdin", io.StringIO("Too cold.\n"))
    paused = cli(
        "write", "A note.", "--rubric", "rubric.md", "--human", "--json", "-o", "note.txt", *provider.flags
    )
    assert (paused.status, "--verdict" in paused.err, "Too cold." in provider.requests[1]) == (4, True, True)
    assert cli("runs", "resume", paused.json()["run_id"], "--verdict", "yes").status == 0
    assert (tmp_path / "note.txt").read_text() == "Warm draft\n"


@pytest.mark.parametrize(("flags", "is_shown"), [([], True), (["--hide-rubric"], False)])
def test_the_writer_sees_the_rubric_unless_it_is_hidden(cli, provider, flags, is_shown):
    provider.replies = ["A note."]
    assert cli("write", "A note.", "--rubric", "At most 3 words", *flags, *provider.flags).status == 0
    assert ("At most 3 words" in provider.requests[0]) is is_shown
    assert "text alone" in provider.requests[0]


def test_the_judge_of_a_draft_may_be_another_model(cli, provider):
    provider.replies = ["A note.", "1. PASS"]
    assert cli("write", "A note.", "--rubric", "Kind", "--judge-model", "other", *provider.flags).status == 0
    assert [body["model"] == "other" for body in provider.bodies] == [False, True]


def test_a_bad_rubric_in_a_tasks_data_is_refused_before_any_call():
    agent = create_reflexion_agent(ScriptedModel([]), evaluator=rubric())
    with pytest.raises(ValueError, match="pattern"):
        agent.invoke({"task": {"prompt": "x", "data": {"rubric": "Matches /(/"}}})
