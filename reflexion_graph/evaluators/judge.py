"""A model as the evaluator, with a verdict and a reason for each criterion of a rubric."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage

from reflexion_graph.engine.messages.examples import example_block
from reflexion_graph.engine.messages.layout import bullets, numbered, reviewer_messages
from reflexion_graph.engine.models import ModelCache
from reflexion_graph.engine.models.replies import Reply, ask, check_inputs, has_structured_output
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import BuiltinRole, MadeBy, blocking
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.validation.adapters import unread
from reflexion_graph.evaluators.criteria import criteria_in, feedback_line, read_criteria
from reflexion_graph.evaluators.verdicts import Ruling, read_verdicts, verdict_schema
from reflexion_graph.memory.playbook import Playbook, PlaybookSource, read_playbook
from reflexion_graph.prompts import DEFAULTS, fill, render
from reflexion_graph.roles import Evaluation, Evaluator, Submission

MAX_STRUCTURED_CRITERIA = 20  # Providers refuse large schemas.
STEPS_LIMIT = 200_000
REMINDER_LIMIT = 200  # Of an observation that the evidence already holds whole.

BuiltinEvaluator: TypeAlias = BuiltinRole[Submission, Evaluation]


@dataclass(frozen=True)
class Judge:
    """What a judge has besides its criteria: the arguments that `judge` and `rubric` share.

    `keep_reasons` puts the reasons in the feedback although the judge has seen the reference. They may
    give it away, so that is only for verdicts that no actor reads.
    """

    model: str | BaseChatModel | None = None
    playbook: Playbook | None = None
    show_reference: bool = False
    keep_reasons: bool = False


_PLAIN = Judge()


@dataclass(frozen=True, kw_only=True)
class JudgingEvaluator(BuiltinRole[Submission, Evaluation]):
    """An evaluator that asks built-in `judges`. `rebuild` makes it again with their fields changed."""

    judges: tuple[Judge, ...]
    rebuild: Callable[..., BuiltinEvaluator]


def judge(
    rubric: str | Sequence[str] | None = None,
    *,
    model: str | BaseChatModel | None = None,
    playbook: PlaybookSource | None = None,
    show_reference: bool = False,
) -> BuiltinRole[Submission, Evaluation]:
    """Have a model judge the answer. It must meet every criterion, or the fraction that `pass_score` sets.

    The judge sees the task, the evidence that the actor worked from, its steps and its answer. If the
    verdict is unclear, the judge is asked once more, and after that the run ends as `unverified`.

    Args:
        rubric: A list of criteria, or a text with one in each line or table row. The default is the
            task's `data["rubric"]`, and without that, whether the answer does what the task asks.
        model: The judge's own model, as a name or a chat model. The default is the run's model.
        playbook: Advice for the judge, such as `reflexion audit --improve` writes: a path, which is read
            now, or a `Playbook`. An example's prompt is a task with its answer, and its answer the verdict.
        show_reference: Show the judge the task's `reference`. Its reasons could give that away, so the
            feedback then only names the criteria that were not met.
    """
    fixed = None if rubric is None else read_criteria(rubric)
    settings = Judge(model, read_playbook(playbook), show_reference)
    return judging_evaluator(lambda each: asking(each, fixed), settings, (judge, {"rubric": fixed}))


def judging_evaluator(
    build: Callable[[Judge], BuiltinEvaluator], settings: Judge, made_by: MadeBy
) -> JudgingEvaluator:
    """What `build` makes for this judge, on the judge's model.

    The judge's fields are added to `made_by`, so that it has the playbook's text: the file may change.
    """
    role = with_model(build(settings), settings.model)
    factory, arguments = made_by
    return JudgingEvaluator(
        role.work,
        role.prepare,
        made_by=(factory, arguments | {name: value for name, value in vars(settings).items() if value}),
        judges=(settings,),
        rebuild=lambda **changes: judging_evaluator(build, replace(settings, **changes), made_by),
    )


def judges_in(evaluator: object) -> tuple[Judge, ...]:
    """The built-in judges that an evaluator declares."""
    return evaluator.judges if isinstance(evaluator, JudgingEvaluator) else ()


def with_judges_changed(evaluator: Evaluator, **changes: Any) -> Evaluator:
    """The evaluator with these fields of each `Judge` changed. One without a judge is returned as it is."""
    return evaluator.rebuild(**changes) if isinstance(evaluator, JudgingEvaluator) else evaluator


def asking(settings: Judge, fixed: list[str] | None) -> BuiltinEvaluator:
    """An evaluator that asks the submission's model about the `fixed` criteria, or else the task's."""

    def criteria_for(submission: Submission) -> list[str]:
        return fixed or criteria_in(submission.task) or read_criteria(render(submission, "judge_default"))

    async def prepare(submission: Submission) -> None:
        await blocking(lambda: criteria_for(submission))

    async def evaluate(submission: Submission) -> Evaluation:
        return await judge_criteria(submission, criteria_for(submission), settings=settings)

    return BuiltinRole(evaluate, None if fixed else prepare)


def with_model(evaluator: BuiltinEvaluator, model: str | BaseChatModel | None) -> BuiltinEvaluator:
    """The evaluator, calling `model` in place of the run's model. With `None` it is unchanged."""
    if model is None:
        return evaluator
    models = ModelCache()

    async def redirected(submission: Submission) -> Submission:
        chosen = await models.get(model) if isinstance(model, str) else model
        return replace(submission, model=chosen)

    async def prepare(submission: Submission) -> Mapping[str, Any] | None:
        # A wrong name, or a model that cannot see the task's image, fails before the actor is paid for.
        submission = await redirected(submission)
        check_inputs(submission.model, reviewer_messages(submission, "judge"))
        return await evaluator.prepare(submission) if evaluator.prepare else None

    async def evaluate(submission: Submission) -> Evaluation:
        return await evaluator.work(await redirected(submission))

    return BuiltinRole(evaluate, prepare)


async def judge_criteria(
    submission: Submission, criteria: list[str], *material: str, settings: Judge = _PLAIN
) -> Evaluation:
    """Ask for a verdict on each criterion. `material` is anything else that the judge should read."""
    if submission.model is None:
        raise ValueError("The judge has no model. Pass one as model=, to the judge or in the Submission.")
    if settings.show_reference:
        reference = _reference_text(submission)
        if not reference:
            return Evaluation(None, basis="the task has no reference to show the judge")
        material = (*material, render(submission, "judge_reference", reference=reference))
    notes = await _notes_with_examples(submission, settings.playbook)
    if notes:
        material = (example_block(submission, notes["examples"]), *material)
    rulings = await _ask_for_rulings(submission, criteria, material, settings.playbook)
    if rulings is None:
        return Evaluation(None, basis="the judge gave no readable verdict")

    judged = list(zip(criteria, rulings, strict=True))
    unmet = [criterion for criterion, ruling in judged if not ruling.passed]
    if settings.show_reference and not settings.keep_reasons:
        # No filter could tell a hint from a harmless reason, so none of the judge's words are passed on.
        feedback = render(submission, "judge_unmet", criteria=bullets(unmet)) if unmet else ""
    else:
        feedback = "\n".join(feedback_line(criterion, *ruling) for criterion, ruling in judged)
    met = len(criteria) - len(unmet)
    basis = f"a model's judgement: {met} of {len(criteria)} criteria"
    score = met / len(criteria)
    return Evaluation(score >= submission.pass_score, score, feedback, basis, notes=notes, by_model=True)


async def _notes_with_examples(submission: Submission, playbook: Playbook | None) -> dict[str, Any] | None:
    """The judge's examples are found once for a run, by its task and its first answer."""
    if not (playbook and playbook.examples):
        return None
    if notes := submission.notes:
        return dict(notes)
    judged = {**submission.task, "prompt": f"{submission.task['prompt']}\n{submission.answer}"}
    return {"examples": await saved("examples", lambda: playbook.nearest(judged))}


async def _ask_for_rulings(
    submission: Submission, criteria: list[str], material: Sequence[str], playbook: Playbook | None
) -> list[Ruling] | None:
    """The judge's rulings, or `None` if they are unclear twice."""
    # A user's own request says in what form it wants the verdicts.
    is_structured = (
        has_structured_output(submission.model)
        and len(criteria) <= MAX_STRUCTURED_CRITERIA
        and submission.prompts.get("judge_request", DEFAULTS["judge_request"]) == DEFAULTS["judge_request"]
    )
    prompt = "judge_request_json" if is_structured else "judge_request"
    messages = reviewer_messages(
        submission,
        "judge",
        *material,
        _steps(submission),
        render_with_answer(submission, prompt, criteria=numbered(criteria)),
        evidence=unread(submission, "evidence"),
        playbook=playbook.text if playbook else "",
    )
    schema = verdict_schema(len(criteria)) if is_structured else None
    reply = await ask(submission.model, messages, save_as="judge", schema=schema)
    if rulings := _rulings_in(reply, criteria, submission.answer):
        return rulings
    again = render(submission, "judge_again", count=len(criteria))
    messages += [AIMessage(reply["text"] or "..."), HumanMessage(again)]
    return _rulings_in(await ask(submission.model, messages, save_as="judge"), criteria, submission.answer)


def _rulings_in(reply: Reply, criteria: list[str], answer: str) -> list[Ruling] | None:
    rulings = read_verdicts(reply["text"], criteria, answer)
    if rulings and reply["problem"] and rulings[-1].passed:  # It was cut off, perhaps before a "but".
        return None
    return rulings


def _reference_text(submission: Submission) -> str:
    """The reference as a list. As for `exact_match`, a list of references holds alternatives."""
    reference = submission.reference
    has_alternatives = isinstance(reference, list) and not isinstance(submission.output, list)
    texts = [
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str)
        for each in (reference if has_alternatives else [reference])
        if each is not None
    ]
    return bullets(text for text in texts if text.strip())


def render_with_answer(submission: Submission, prompt: str, /, **fields: object) -> str:
    """Render a prompt that quotes `{answer}` in `<answer>` tags, renamed if the answer could close them."""
    template = submission.prompts.get(prompt, DEFAULTS[prompt])
    if taken := set(re.findall(r"</\s*+answer(-\d+)?", submission.answer, re.I)):
        suffix = next(f"-{number}" for number in count(1) if f"-{number}" not in taken)
        template = template.replace("answer>", f"answer{suffix}>")
    return fill(template, task=submission.task["prompt"], answer=submission.answer, **fields)


def _steps(submission: Submission) -> str:
    """The actor's steps with whole observations, since a claim may rest on any part of one."""
    lines = []
    for step in unread(submission, "steps"):
        for key in ("thought", "action", "observation"):
            if text := str(step.get(key, "")):
                shown = clip(text, REMINDER_LIMIT) if text in unread(submission, "evidence") else text
                lines.append(f"{key.capitalize()}: {shown}")
    return render(submission, "judge_steps", steps=clip("\n".join(lines), STEPS_LIMIT)) if lines else ""
