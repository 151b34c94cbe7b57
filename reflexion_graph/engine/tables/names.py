"""The one list of what people call their columns, and of the words that they write in them."""

from functools import cache
from typing import TypeAlias

# The names of one field, in groups. A later group counts only where a row has no name of an earlier one.
Names: TypeAlias = tuple[str, ...]

_EXPECTED = (
    "expected expected_answer expected_output expected_response expected_result ground_truth groundtruth "
    "reference_answer reference_output correct_answer gold gold_answer golden_answer ideal"
)
_OUTPUT = "output outputs response completion"

NAMES: dict[str, Names] = {
    "prompt": (
        "question prompt",
        "input inputs query user_input instruction problem messages question_text input_text user_query",
        "task",
        "text",
    ),
    "messages": ("messages", "conversation conversations traj trajectory transcript dialogue chat turns"),
    "answer": ("answer", f"{_OUTPUT} reply draft prediction model_answer model_output actual_output"),
    "reference": (
        "reference",
        f"{_EXPECTED} references gold_answers ground_truths",
        "reference_outputs target answer_key answerkey",
    ),
    "correction": ("correction", "corrected_answer corrected_output"),
    "label": ("label", "human_label human human_verdict is_correct correct is_right acceptable", "thumbs"),
    "score": ("score", "reward feedback_score user_score", "thumbs rating"),
    "verdict": ("verdict", "judge_verdict judge"),
    "note": ("note", "notes comment comments critique", "reason explanation feedback"),
    "evidence": ("evidence", "context contexts retrieved_contexts"),
    "context": ("context", "contexts retrieved_contexts passage"),
    "instructions": ("instructions", "system system_prompt"),
    "history": ("history", "chat_history"),
    "choices": ("choices", "options"),
    "id": ("task_id", "id", "_id", "name"),
    "thread": ("thread", "thread_id", "conversation_id", "session_id"),
    "time": ("time", "timestamp created_at start_time", "date"),
}
# Tasks and examples record no run, so there the answer is the right one, whatever it is called.
RIGHT_ANSWER: Names = (
    f"answer answers {_EXPECTED} answerkey answer_key",
    "reference reference_outputs target correct final_answer",
    f"{_OUTPUT} label solution",
)

_RIGHT = "yes y true t pass passed correct right good ok up thumbs_up 1 1.0"
_WRONG = "no n false f fail failed incorrect wrong bad down thumbs_down 0 0.0"
RIGHT_OR_WRONG = {
    **dict.fromkeys([*_RIGHT.split(), *"\u2713\u2714\u2705\u2611\U0001f44d"], True),
    **dict.fromkeys([*_WRONG.split(), *"\u2717\u2718\u2715\u2716\u274c\U0001f44e"], False),
}

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def names_of(*fields: str) -> dict[str, Names]:
    """The names of these fields. One that is not in the list goes by its own name alone."""
    return {field: NAMES.get(field, (field,)) for field in fields}


@cache
def every_name(*names: Names) -> frozenset[str]:
    return frozenset(name for groups in names for group in groups for name in group.split())
