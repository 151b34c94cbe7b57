"""Sorts an office's tickets. Which team takes what is a habit of this office, so only examples can teach it.

`make learn` learns them. The tickets are model-written to show how that works, and prove nothing.
"""

import os

from reflexion_graph import Evaluation, Submission, create_reflexion_agent, load_model

TEAMS = ("amber", "blue", "green", "red")
PROMPT = f"Send the ticket to a team. Reply with one word, the team's name: {', '.join(TEAMS)}."


def names_a_team(submission: Submission) -> Evaluation:
    return Evaluation(
        submission.answer.strip(" .").lower() in TEAMS, feedback="Reply with a team's name alone."
    )


model = load_model(os.environ.get("REFLEXION_MODEL") or "local", temperature=0, max_tokens=12)
graph = create_reflexion_agent(model, evaluator=names_a_team, prompts={"actor": PROMPT}, max_trials=1)
