"""Learning again from last month's playbook, after the policy has changed. The models are scripted."""

import json
import random

import pytest
from pages import Page
from ticket_desk import RULE, router, sides, ticket_in

from reflexion_graph import Evaluation, Playbook, create_reflexion_agent, learn_playbook
from reflexion_graph.experiments.learn.earlier import as_candidate
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.testing import ScriptedModel

ROWS = sides(4, 1, 6)
NEW, SIGN = "Write every queue in lower case.", "Sign with the name of the desk."
NEW_FEEDBACK = "The queue must be in lower case."


def second_round(tmp_path, playbook, verdict="1", rule=NEW, rows=ROWS, obeys=None, **arguments):
    """The actor follows the old rule for as long as it is there. `verdict` says which rule is outdated."""
    if isinstance(playbook, str):
        (path := tmp_path / "old.md").write_text(playbook)
    obeys = obeys or (lambda ticket, text: RULE not in text)
    agent = create_reflexion_agent(
        actor=lambda brief: str(obeys(ticket_in(brief.task["prompt"]), brief.playbook)),
        evaluator=lambda submission: Evaluation(submission.answer == "True", feedback=NEW_FEEDBACK),
        max_trials=1,
        playbook=path if isinstance(playbook, str) else playbook,
    )
    reflector = ScriptedModel(lambda request: verdict if "Which old rule" in request else rule)
    summary = learn_playbook(
        rows, agent=agent, reflector_model=reflector, out=tmp_path / "second", **arguments
    )
    return summary, (tmp_path / "second/playbook.md").read_text() if summary["adopted"] else None


@pytest.mark.parametrize("verdict", ["1", "Rule 1 is replaced.", "I cannot follow."])
def test_a_learnt_rule_is_reworded_in_its_place_and_the_users_lines_stay(verdict, tmp_path):
    old = f"# Desk\n\n* Be kind.\n\n## Rules\n\n- {RULE}\n- {SIGN}\nAnd smile.\n\n## Mine\n\n- No capitals for a queue.\n"
    summary, text = second_round(tmp_path, old, verdict, playbook_limit=len(old) + 30)
    assert text == old.replace(RULE, NEW)
    assert summary["changes"] == [
        {"of": "rule", "before": RULE, "after": NEW, "from": summary["rules"][0]["from"]}
    ]
    page = Page(tmp_path / "second/report.html")
    assert (page.text("#rules .removed"), page.text("#rules .added")) == (f"- {RULE}", f"- {NEW}")
    assert "Reworded because of 4 training runs" in page.text("#rules") and NEW_FEEDBACK in page.text(
        "#rules"
    )


def test_a_rule_without_which_the_failures_go_away_is_retired(tmp_path):
    summary, text = second_round(tmp_path, f"## Rules\n\n- {SIGN}\n- {RULE}", rule="NONE")
    assert text == f"## Rules\n\n- {SIGN}\n"
    assert [(each["before"], each["after"], len(each["from"])) for each in summary["changes"]] == [
        (RULE, None, 4)
    ]


def test_a_rule_that_the_reflector_takes_for_outdated_stays_if_tasks_still_need_it(tmp_path):
    def obeys(ticket, text):
        return RULE in text if ticket < 2 else NEW in text

    _, text = second_round(tmp_path, f"## Rules\n\n- {RULE}", rows=sides(6, 1, 6), obeys=obeys)
    assert text == f"## Rules\n\n- {RULE}\n- {NEW}\n"


def test_beside_its_summary_a_line_that_the_user_added_to_the_list_is_theirs(tmp_path):
    learn_playbook(ROWS, agent=router()[0], out=tmp_path / "first")
    path, mine = tmp_path / "first/playbook.md", "- Write every queue in lower case on Sundays."
    path.write_text(f"{path.read_text()}{mine}\n")
    summary, text = second_round(tmp_path, path, verdict="1, 2")
    assert (text, [each["text"] for each in summary["rules"]]) == (f"## Rules\n\n- {NEW}\n{mine}\n", [NEW])


def test_any_text_is_the_same_once_it_has_been_taken_apart():
    draw = random.Random(0)
    parts = [
        "## Rules",
        "## Rules\n\n- A.",
        "- B.\n  more",
        "Mine.\n",
        "## Examples\n\nTask: x\nAnswer: y",
        "# Notes",
    ]
    parts += ["Task: z\n\nz\nAnswer: Action: go\n\ndone", "- C.\n* D.", "## Rules\n- E."]
    for _ in range(1000):
        text = "\n\n".join(draw.choices(parts, k=draw.randrange(6))).strip()
        assert as_candidate(Playbook(text), DEFAULTS).text == text


def labelled(changed):
    rows = [{**row, "answer": "post"} for row in sides(4, 1, 8)]
    return [{**row, "answer": "mail"} if row["id"] in changed else row for row in rows]


def test_a_corrected_example_in_the_text_is_replaced(tmp_path):
    rows = labelled({"t0"})
    old = (
        "## Examples\n\n"
        + "\n\n".join(f"Task: {row['prompt']}\nAnswer: post" for row in rows[:2])
        + "\n\nMine."
    )
    model = ScriptedModel(lambda request: "post")
    summary = learn_playbook(rows, model=model, playbook=Playbook(old), methods="examples", out=tmp_path)
    assert (
        (tmp_path / "candidate.md")
        .read_text()
        .endswith(old.replace("post", "mail", 1)[len("## Examples") :] + "\n")
    )
    assert summary["changes"] == [{"of": "example", "before": "post", "after": "mail", "from": ["t0"]}]


def test_a_learnt_example_gives_way_to_a_new_answer_and_one_that_the_user_edited_does_not(tmp_path):
    given = {
        "model": ScriptedModel(lambda request: "post" if "post" in request else "?"),
        "methods": "retrieval",
    }
    learn_playbook(labelled(()), out=tmp_path / "first", **given)
    path = tmp_path / "first/examples.jsonl"
    rows = {row["id"]: row for row in map(json.loads, path.read_text().splitlines())}
    rows["t1"]["answer"] = "mine"
    path.write_text("\n".join(map(json.dumps, rows.values())))

    def answers(playbook, out):
        summary = learn_playbook(labelled({"t0", "t1"}), playbook=playbook, out=out, **given)
        found = {
            row["id"]: row["answer"]
            for row in map(json.loads, (out / "candidate.jsonl").read_text().splitlines())
        }
        return found, summary["warnings"]

    found, warnings = answers(tmp_path / "first/playbook.md", tmp_path / "second")
    assert found == {"t0": "mail", "t1": "mine", "t2": "post", "t3": "post", "t4": "post"}
    assert any("Kept 1 example that may be yours" in each for each in warnings)
    assert "mail" in Page(tmp_path / "second/report.html").text("#corrections .added")
