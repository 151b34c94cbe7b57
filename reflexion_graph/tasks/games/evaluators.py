"""The paper's two evaluators of an episode."""

from dataclasses import replace

from reflexion_graph.engine.runtime.driver import BuiltinRole, role_factory
from reflexion_graph.evaluators.judge import judge_criteria
from reflexion_graph.prompts import render
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.tasks.games.environment import MAX_ACTIONS, going_in_circles

_WON = Evaluation(True, basis="the environment says that it is won")


@role_factory
def episode_heuristic() -> BuiltinRole[Submission, Evaluation]:
    """Pass an episode that was won. Otherwise say whether it went in circles, ran too long or just ended."""

    async def evaluate(submission: Submission) -> Evaluation:
        if submission.details.get("won"):
            return _WON
        if (action := going_in_circles(submission.steps)) is not None:
            feedback = render(submission, "episode_circles", action=action)
        elif len([step for step in submission.steps if step["action"]]) > MAX_ACTIONS:
            feedback = render(submission, "episode_too_long", count=MAX_ACTIONS)
        elif submission.details.get("won") is None:
            return Evaluation(None, basis="the environment does not say whether it is won")
        else:
            feedback = render(submission, "episode_lost")
        return Evaluation(False, _partial_reward(submission), feedback, "the episode was not won")

    return BuiltinRole(evaluate)


@role_factory
def episode_judge() -> BuiltinRole[Submission, Evaluation]:
    """Have the model say whether the episode reached its goal, and why.

    It decides only where the environment's `won` is `None`. Otherwise it just explains a loss.
    """

    async def evaluate(submission: Submission) -> Evaluation:
        won = submission.details.get("won")
        if won is True:
            return _WON
        verdict = await judge_criteria(submission, [render(submission, "episode_criterion")])
        if won is False and verdict.passed is not False:
            verdict = Evaluation(
                False, feedback=render(submission, "episode_lost"), basis="the episode was not won"
            )
        return verdict if verdict.passed is not False else replace(verdict, score=_partial_reward(submission))

    return BuiltinRole(evaluate)


def _partial_reward(submission: Submission) -> float:
    """The episode's reward as a score, which stays below that of a win."""
    return min(max(float(submission.details.get("reward") or 0), 0), 0.99)
