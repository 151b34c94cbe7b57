"""Lay out the examples that were retrieved for a task. The nearest comes last, next to the task.

They are earlier turns of the conversation wherever that is possible, because a model follows those best. They
are one block of text where a turn would show the wrong form of reply: a bare answer, for an actor that must
first call tools or reason in a form of its own. In a conversation they are a block too, so that none can pass
for one of this user's turns, and the earlier turns stay in the provider's cache.
"""

from collections.abc import Sequence

from reflexion_graph.engine.messages.conversation import whole_history
from reflexion_graph.engine.messages.inputs import ActorInput, RoleInput
from reflexion_graph.engine.records import Example
from reflexion_graph.prompts import render


def can_be_turns(brief: ActorInput) -> bool:
    shows_steps = any(each.get("steps") for each in brief.examples)
    return bool(brief.examples) and not (shows_steps or whole_history(brief))


def example_turns(request: RoleInput, examples: Sequence[Example]) -> list[tuple[str, str]]:
    """The system prompt must then have `examples_are_turns`, which says that they are not this user's."""
    return [
        turn
        for each in reversed(examples)
        for turn in (
            ("user", render(request, "example_turn", prompt=_with_note(request, each))),
            ("assistant", each["answer"]),
        )
    ]


def example_block(request: RoleInput, examples: Sequence[Example]) -> str:
    texts = [
        render(request, "example", example=_with_note(request, each) + _steps(each), answer=each["answer"])
        for each in reversed(examples)
    ]
    return render(request, "examples", examples="\n\n".join(texts)) if texts else ""


def _with_note(request: RoleInput, example: Example) -> str:
    if "note" not in example:
        return example["prompt"]
    return f"{example['prompt']}\n{render(request, 'example_note', note=example['note'])}"


def _steps(example: Example) -> str:
    return "".join(
        f"\nAction: {step['action']}"
        + (f"\nObservation: {step['observation']}" if step["observation"] else "")
        for step in example.get("steps", [])
    )
