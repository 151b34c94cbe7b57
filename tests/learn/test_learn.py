import json

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ModelRefusalError
from pages import ATTACK, Page
from ticket_desk import FEEDBACK, RULE, desk, in_capitals, reflections, router, sides, ticket_in, tickets

from reflexion_graph import Evaluation, ReflexionMiddleware, create_reflexion_agent, learn_playbook
from reflexion_graph.testing import ScriptedModel

SMALL = sides(4, 2, 8)


def test_a_rule_is_learnt_from_feedback_alone_and_the_pasted_line_ships_it(tmp_path):
    agent, _ = router()
    summary = learn_playbook(tickets(16), agent=agent, out=tmp_path)
    assert (summary["adopted"], summary["method"], summary["verdict"]) == (True, "rules", "helps")
    assert (summary["before"], summary["after"], summary["difference"]) == (0, 1, 1)
    assert summary["interval"][0] > 0 and sorted(summary["fixed"]) == sorted(summary["split"]["test"])
    assert summary["solved_means"] == "passed by your evaluator"
    assert (tmp_path / "playbook.md").read_text() == f"## Rules\n\n- {RULE}\n"
    assert not (tmp_path / "candidate.md").exists()
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert set(summary["rules"][0]["from"]) <= set(summary["split"]["train"])

    shipped, _ = eval(f"router({summary['paste']})")
    assert shipped.invoke({"task": "Route ticket 1 to billing."})["status"] == "passed"


def test_a_playbook_that_does_not_help_stays_a_candidate(tmp_path):
    agent, _ = router(lambda request: "Be careful." if "playbook: short" in request else "billing")
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path)
    assert (summary["adopted"], summary["verdict"], summary["paste"]) == (False, "unclear", None)
    assert "Be careful." in (tmp_path / "candidate.md").read_text()
    assert not (tmp_path / "playbook.md").exists()
    answer = Page(tmp_path / "report.html").text(".answer")
    assert "candidate.md" in answer and "Try a stronger --reflector-model" in answer
    assert "tested even if it gained nothing here" in Page(tmp_path / "report.html").text()


def test_the_page_says_what_was_wrong_with_the_final_attempt(tmp_path):
    def evaluator(submission):
        return Evaluation(
            False, feedback="The second mistake." if submission.trials else "The first mistake."
        )

    agent, _ = router(evaluator=evaluator, max_trials=2, schedule=["revise"])
    learn_playbook(sides(1, 1, 6), agent=agent, out=tmp_path, methods="rules", rounds=1)
    assert Page(tmp_path / "report.html").text(".causes .feedback") == "The second mistake."


def test_an_agent_that_always_repairs_itself_gains_first_attempts_and_pays_the_learning_back(tmp_path):
    agent, model = router(max_trials=2, schedule=["revise"])
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path, methods="rules")
    assert (summary["adopted"], summary["gain"], summary["before"]) == (True, "first attempts", 1)
    assert [summary["first_attempts"][side] for side in ("before", "after")] == [0, 1]
    assert "Right answer: BILLING" in reflections(model)[0]
    assert summary["usage"]["calls"] == len(model.requests)
    before, after = (summary["per_task"][side]["tokens"] for side in ("before", "after"))
    spent = summary["usage"]["input_tokens"] + summary["usage"]["output_tokens"]
    assert summary["payback_tasks"] == -(-spent // (before - after))


def test_better_first_attempts_do_not_make_up_for_fewer_solved_tasks(tmp_path):
    def script(request):
        return "sales" if RULE in request and ticket_in(request) == 13 else desk(request)

    agent, _ = router(script, max_trials=2, schedule=["revise"])
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path, methods="rules")
    assert summary["first_attempts"]["verdict"] == "helps"
    assert (summary["adopted"], summary["broke"]) == (False, ["t13"])


def test_a_playbook_that_only_adds_tokens_never_pays_back(tmp_path):
    assert learn_playbook(SMALL, agent=router()[0], out=tmp_path)["payback_tasks"] is None


@pytest.mark.parametrize("shape", ["middleware", "graph"])
def test_an_agent_from_create_agent_learns_with_its_own_system_prompt(shape, tmp_path):
    model = ScriptedModel(desk)
    middleware = [ReflexionMiddleware(in_capitals, max_trials=1)] if shape == "middleware" else []
    agent = create_agent(model, [], system_prompt="You work at Acme.", middleware=middleware)
    arguments = {} if middleware else {"evaluator": in_capitals}
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path, **arguments)
    assert summary["adopted"] and "playbook.md" in summary["paste"]
    assert "Acme" in model.requests[-1] and RULE in model.requests[-1]


def test_nothing_of_a_test_task_is_seen_until_the_playbook_is_chosen(tmp_path):
    rows = [
        {**row, "prompt": f"{row['prompt']} From {row['split']}{n}x.", "answer": f"{row['split']}{n}y"}
        for n, row in enumerate(sides(6, 3, 8))
    ]
    # A copy of a test task, which the user has put among the training tasks.
    rows.append({"id": "copy", "prompt": rows[-1]["prompt"].upper(), "answer": "test0y", "split": "train"})
    agent, model = router(evaluator=lambda s: Evaluation(s.answer == s.reference, feedback=FEEDBACK))
    summary = learn_playbook(rows, agent=agent, out=tmp_path, methods="rules,examples,gepa", rounds=3)

    assert {each["method"] for each in summary["candidates"]} >= {"rules", "examples", "rules+examples"}
    is_of_a_test = ["from test" in request.lower() for request in model.requests]
    proof = 2 * len(summary["split"]["test"])
    assert proof == 18 and is_of_a_test == [False] * (len(is_of_a_test) - proof) + [True] * proof
    writing = [request for request in model.requests if "playbook: short" in request or "```" in request]
    assert any("```" in request for request in writing) and any("train" in request for request in writing)
    assert not [request for request in writing if "validation" in request]
    assert not [r for r in model.requests for n in range(17) if f"test{n}y" in r or f"validation{n}y" in r]


def test_the_users_own_lines_stay_as_they_are_and_count_towards_the_limit(tmp_path):
    own = "# Desk\n\n* Keep {braces}  and   spaces.\n\n" + "Be kind. " * 10 + "Always."
    (path := tmp_path / "AGENTS.md").write_text(own)
    agent, model = router(playbook=path)
    learn_playbook(SMALL, agent=agent, out=tmp_path / "out")
    assert (tmp_path / "out/playbook.md").read_text() == f"{own}\n\n## Rules\n\n- {RULE}\n"
    assert all(own in request for request in model.requests) and path.read_text() == own
    with pytest.raises(ValueError, match="leaves no room within the limit of 150"):
        learn_playbook(SMALL, agent=agent, out=tmp_path / "other", playbook_limit=150)


def test_examples_win_where_rules_do_not_help_and_are_said_to_quote_tasks(tmp_path):
    agent, _ = router(lambda request: "BILLING" if "Answer: BILLING" in request else "Think hard.")
    summary = learn_playbook(sides(4, 2, 8, answer="BILLING"), agent=agent, out=tmp_path, playbook_limit=170)
    assert (summary["adopted"], summary["method"]) == (True, "examples")  # Both together are longer.
    assert len((tmp_path / "playbook.md").read_text().strip()) <= 170
    assert [each for each in summary["warnings"] if "quotes your tasks" in each]


def test_of_two_playbooks_that_do_equally_well_the_shorter_is_taken(tmp_path):
    agent, _ = router(lambda request: "BILLING" if "Answer: BILLING" in request else desk(request))
    scorer = in_capitals  # The rows' answers would also take "billing".
    summary = learn_playbook(sides(4, 2, 8, answer="BILLING"), agent=agent, scorer=scorer, out=tmp_path)
    assert [each["solved"] for each in summary["candidates"]] == [0, 2, 2, 2, 0, 2]
    assert summary["method"] == "rules" and summary["warnings"] == []


def test_a_fault_is_never_learnt_from_or_scored(tmp_path):
    def script(request):
        return ModelRefusalError("No.") if ticket_in(request) in (1, 13) else desk(request)

    agent, model = router(script)
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path)
    assert "ticket 7001" not in "".join(reflections(model))
    assert (summary["tasks"], summary["unscored"], summary["training"]["unscored"]) == (7, 1, 1)
    assert (summary["adopted"], summary["after"], len(summary["warnings"])) == (True, 1, 2)


def test_a_playbook_cannot_win_by_causing_faults_on_the_tasks_that_it_would_break(tmp_path):
    def script(request):
        if "playbook: short" not in request and ticket_in(request) >= 14:
            return ModelRefusalError("No.") if RULE in request else "BILLING"
        return desk(request)

    summary = learn_playbook(sides(4, 2, 14), agent=router(script)[0], out=tmp_path)
    assert (summary["verdict"], summary["unscored"], summary["adopted"]) == ("helps", 6, False)


def test_copies_of_a_test_task_are_one_piece_of_evidence(tmp_path):
    copies = [{**SMALL[-1], "id": f"copy{n}"} for n in range(10)]
    agent, _ = router(lambda request: desk(request) if ticket_in(request) in (0, 1, 2, 3, 13) else "billing")
    summary = learn_playbook(SMALL + copies, agent=agent, out=tmp_path)
    assert (len(summary["fixed"]), summary["tasks"], summary["adopted"]) == (11, 8, False)
    page = Page(tmp_path / "report.html")
    assert [list(row.values())[1] for row in page.rows("sides")] == ["0", "1"]
    needed = f"about {summary['tasks_needed']} test tasks"
    assert all(each in page.text(".answer") for each in ("on 8 unseen tasks", "It fixed 1 task", needed))
    page.check_counts()


def test_a_gain_that_only_a_model_has_judged_points_to_audit(tmp_path):
    def asks_a_model(submission):
        submission.model.invoke("Is it right?")
        return in_capitals(submission)

    summary = learn_playbook(SMALL, agent=router(evaluator=asks_a_model)[0], out=tmp_path)
    assert [each for each in summary["warnings"] if "judge's weakness" in each and "reflexion audit" in each]


def test_an_agent_without_failures_has_nothing_to_learn_and_the_test_tasks_stay_unused(tmp_path):
    agent, model = router(lambda request: "BILLING")
    summary = learn_playbook(SMALL, agent=agent, out=tmp_path)
    assert (summary["adopted"], summary["method"], len(model.requests)) == (False, None, 4)
    assert "nothing to learn" in Page(tmp_path / "report.html").text(".answer")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": tickets(8)}, "too few tasks for any gain to be clear: 2 tasks to learn from"),
        ({"tasks": [{"prompt": "The same."}] * 40}, "too few tasks"),
        ({"methods": "rules,magic"}, "no method 'magic'"),
        ({"methods": []}, "No method is named"),
        ({"playbook_limit": 10**6}, "playbook_limit must be a whole number from 100 to 50,000"),
        ({"rounds": 0}, "rounds must be"),
        ({"playbook": "missing.md"}, "missing.md"),
        ({"cost_budget": 1}, "price"),
    ],
)
def test_bad_input_is_refused_before_any_call(arguments, message, tmp_path):
    agent, model = router()
    with pytest.raises(ValueError, match=message):
        learn_playbook(**{"tasks": SMALL, **arguments}, agent=agent, out=tmp_path)
    assert model.requests == []


def test_rules_need_a_model_to_write_them(tmp_path):
    agent = create_reflexion_agent(actor=lambda brief: "billing", evaluator=in_capitals)
    with pytest.raises(ValueError, match="--reflector-model"):
        learn_playbook(SMALL, agent=agent, out=tmp_path)


def test_a_users_playbook_is_never_written_over(tmp_path):
    (tmp_path / "playbook.md").write_text("Mine.")
    with pytest.raises(ValueError, match="would be replaced"):
        learn_playbook(SMALL, agent=router()[0], out=tmp_path)

    learn_playbook(SMALL, agent=router()[0], out=(out := tmp_path / "out"))
    (out / "playbook.md").write_text("Edited.")
    summary = learn_playbook(SMALL, agent=router()[0], out=out, reuse=True)
    measured = out / "measured" / "playbook.md"
    assert (out / "playbook.md").read_text() == "Edited." and RULE in measured.read_text()
    assert summary["playbook"] == str(measured) and str(measured) in summary["paste"]
    assert f"{out / 'playbook.md'} has your edits, and stays as it is" in summary["warnings"][-1]


def test_the_page_gives_each_rule_with_its_failures_and_all_text_stays_text(tmp_path):
    rows = [{**row, "prompt": f"{row['prompt']} {ATTACK}"} for row in SMALL]
    summary = learn_playbook(rows, agent=router()[0], out=tmp_path)
    page = Page(tmp_path / "report.html")
    rules = page.text("#rules")
    assert RULE in rules and FEEDBACK in rules and "ticket 7002" in rules
    assert [list(row.values())[:3] for row in page.rows("sides")] == [
        ["Before", "0", "0"],
        ["After", "8", "8"],
    ]
    assert sorted(page.opened("Fixed by the playbook")) == sorted(summary["fixed"])
    page.check_counts()
    assert "<script" not in (tmp_path / "report.html").read_text()


def test_examples_of_one_label_of_two_get_counterexamples(tmp_path):
    rows = [{**row, "answer": ["spam", "fine"][n % 2]} for n, row in enumerate(sides(8, 1, 6))]
    model = ScriptedModel(lambda request: "fine")
    learn_playbook(rows, model=model, out=tmp_path, methods="examples")
    text = (tmp_path / "candidate.md").read_text()
    assert (text.count("Answer: spam"), text.count("Answer: fine")) == (4, 2)


def test_the_prompts_of_learning_are_replaced_like_any_other(tmp_path):
    agent, model = router(prompts={"learn_rule": "Schreibe eine Regel."})
    learn_playbook(SMALL, agent=agent, out=tmp_path, prompts={"playbook_rules": "# Regeln\n{rules}"})
    assert reflections(model)[0].endswith("Schreibe eine Regel.")
    assert (tmp_path / "playbook.md").read_text() == f"# Regeln\n- {RULE}\n"


def test_it_is_said_first_where_the_rows_answers_disagree_with_the_evaluator(tmp_path):
    agent, _ = router(evaluator=lambda submission: len(submission.answer) == len(submission.reference))
    summary = learn_playbook(sides(4, 2, 8, answer="refunds"), agent=agent, out=tmp_path)
    assert summary["warnings"][0].startswith("The rows' answers disagree with your evaluator on 4 tasks")
