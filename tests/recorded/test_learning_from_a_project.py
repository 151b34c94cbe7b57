from test_langsmith_project import SOURCE, project  # noqa: F401

from reflexion_graph import learn_playbook
from reflexion_graph.testing import ScriptedModel


def test_rules_are_learnt_from_a_projects_feedback_through_pages_and_a_rate_limit(project, tmp_path):  # noqa: F811
    runs = [project.add_run(f"Is {each} in stock?", "Nope.", days=40) for each in "abcdefg"]
    for run in runs[4:]:
        project.add_feedback(run, score=0, comment="Too curt.")
    refusals = iter([None, 429])
    project.refuse = lambda request: next(refusals, None) if request.method == "POST" else None
    reflector = ScriptedModel(["Reply in whole sentences."])
    summary = learn_playbook(SOURCE, reflector_model=reflector, columns="score=thumbs", out=tmp_path / "out")
    assert sorted(summary["rules"][0]["from"]) == sorted(runs[4:]) and len(project.served) == 7
    assert "Wrong attempt: Nope.\nFeedback: Too curt." in reflector.requests[0]
