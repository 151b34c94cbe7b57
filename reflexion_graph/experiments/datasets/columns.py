"""The columns of a task file: which holds the right answer, and which may give it away."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeAlias

from reflexion_graph.engine.tables.cells import field_name, is_filled, plain_word, structured
from reflexion_graph.engine.tables.columns import Columns
from reflexion_graph.engine.tables.names import NAMES, RIGHT_ANSWER, RIGHT_OR_WRONG, every_name, names_of
from reflexion_graph.experiments.datasets.splitting import side_named, split_in
from reflexion_graph.experiments.datasets.traced import request_in, with_reply

Fields: TypeAlias = dict[str, Any]

_GROUND_TRUTH_WORDS = {
    *("truth", "groundtruth", "gt", "gold", "golden", "expected", "reference", "correct", "ideal", "target")
}
_GROUND_TRUTH_ADJECTIVES = {"true", "right", "accepted", "ref"}  # Alone, these name other things too.
_ANSWER_WORDS = {"ground", "answer", "output", "response", "result", "label", "final", "value"}
_LIKELY_ANSWER = re.compile(  # In camel case too, which is in lower case by now.
    r"^expected|ground_?truth|(?:^|_)(?:gold(?:en)?|gt|truths?|correct|ideal|expected|oracle|labels?)(?:_|\d*$)"
    r"|answers?(?:_|\d*$)|^(?:gold(?:en)?|correct|ideal|true|right|target|ref(?:erence)?|desired|accepted)_?"
    r"(?:answer|output|response|result|label|value|text|sql|query|code|class|category|intent|tool|action)"
)
# Where a row has no answer, a scorer has to find one in some column.
_KINDS_OF_ANSWER = re.compile(
    r"(?:\w+_)?(?:sql|cypher|sparql)(?:_query)?|query|code|program|patch|regex|formula|results?|reply|summary"
    r"|translation|intent|class|sentiment|verdict"
)
_CHECKS = ("tests", "hidden_tests", "rubric")
_POSITIONS = ("answer_index", "answer_number")
FIELDS = {
    **names_of("prompt"),
    "answer": RIGHT_ANSWER,
    **names_of("context", "history", "choices", "id", *_CHECKS, "language", "data", *_POSITIONS),
    **names_of("split", "group"),
}
_ANSWERS = every_name(RIGHT_ANSWER)
_OWN_PROMPTS = every_name(NAMES["prompt"]) - {"text"}  # Beside LangSmith's `inputs`, a `text` is no prompt.

_LANGSMITH_SPLIT = "metadata.dataset_split"
_OF_CODE = ("test", "test_list", "test_imports", "test_setup_code", "entry_point", "code")
_SIDE = re.compile(r"(?:(inputs?)|outputs?|reference)_(.+)")  # As LangSmith names the columns of a table.


class TaskColumns(Columns):
    def __init__(self, given: str | Mapping[str, str] | None = None) -> None:
        super().__init__(given, FIELDS)

    def rank(self, names: Iterable[str]) -> int:
        """Here `input_question` counts as a prompt, and `gold_labels` as an answer."""
        found = list(names)
        sides = ["prompt" if side[1] else "answer" for name in found if (side := _SIDE.fullmatch(name))]
        has_check = "test_list" in found or any(map(_names_ground_truth, found))
        return super().rank([*found, *sides, *(["answer"] if has_check else [])])

    def read(self, row: Mapping[str, Any], *, custom: bool) -> tuple[dict[str, Any], dict[str, str]]:
        """The row with our names, and for each of those the column that it came from."""
        row = _unwrapped(row, self.given, custom=custom)
        by_position = any(field in self.given for field in _POSITIONS)
        ignored = (_ANSWERS if by_position else _no_answers(row)).difference(self.given.values())
        sources = self.find({name: row[name] for name in row.keys() - ignored})
        if "split" not in sources and (split := langsmith_split(row)):
            row[_LANGSMITH_SPLIT], sources["split"] = split, _LANGSMITH_SPLIT
        if "answer" not in self.given and not by_position and not _is_checked(row):
            _find_ground_truth(row, sources, custom=custom)
            _check_not_marked_wrong(row, sources)
        renamed = {*self.given, *(name for field, name in sources.items() if name != field)}
        rest = {name: value for name, value in row.items() if name not in renamed}
        return rest | {field: row[name] for field, name in sources.items()}, sources

    def gives_the_answer_away(self, name: str) -> bool:
        """Whether a column is named like an answer, or comes from the nested cell that holds the answer."""
        cell, is_nested, _ = self.paths.get("answer", "").partition(".")
        return is_answer_column(name) or bool(is_nested and name.startswith(f"{field_name(cell)}_"))


def is_answer_column(name: str) -> bool:
    side = _SIDE.fullmatch(name)
    return name in _ANSWERS or bool(side and not side[1]) or "solution" in name


def answer_inside(answer: Mapping[str, Any]) -> str | None:
    """The key of an object that looks like the answer itself, as `value` does in TriviaQA."""
    return next((key for key in answer if field_name(key) in {*_ANSWERS, "value", "text"}), None)


@cache
def is_likely_answer(name: str, *, has_answer: bool) -> bool:
    """Whether a column that was not taken for the answer may hold one all the same."""
    by_its_kind = not has_answer and _KINDS_OF_ANSWER.fullmatch(name)
    return bool(by_its_kind or _LIKELY_ANSWER.search(name) or _names_ground_truth(name))


def _no_answers(row: Mapping[str, Any]) -> frozenset[str]:
    """The names that do not mean the right answer in this row."""
    if _is_checked(row):  # Then a `solution` is only a sample.
        return _ANSWERS - {"answer"}
    if is_filled(row.get("label")) and any(is_filled(row.get(name)) for name in every_name(NAMES["choices"])):
        # AGIEval leaves `answer` empty where `label` has the letter.
        return frozenset(name for name in _ANSWERS if not is_filled(row.get(name)))
    return frozenset()


def _find_ground_truth(row: Mapping[str, Any], sources: dict[str, str], *, custom: bool) -> None:
    """Beside a column such as `ground_truths`, one called `answer` or `output` may be a model's old one."""
    candidates = [name for name in row if name not in sources.values() and _names_ground_truth(name)]
    if "answer" not in sources and candidates and not custom:
        sources["answer"] = candidates.pop(0)
    elif "answer" not in sources or _names_ground_truth(sources["answer"]):
        return
    chosen = sources["answer"]
    for name in candidates:
        if is_filled(row[name]) and str(row[name]) != str(row[chosen]):
            raise ValueError(
                f'both "{chosen}" and "{name}" could be the answer. Choose with --columns answer={name}.'
            )


def _check_not_marked_wrong(row: Mapping[str, Any], sources: Mapping[str, str]) -> None:
    """In a sheet of labels, the answer is an agent's own, and so must not be taken for the right one."""
    if (answer := sources.get("answer")) not in every_name(NAMES["answer"]):
        return
    for name in sorted(every_name(NAMES["label"], NAMES["score"]) & row.keys() - {*sources.values()}):
        if RIGHT_OR_WRONG.get(plain_word(row[name])) is False:
            raise ValueError(
                f'"{name}" is {row[name]!r}, so "{answer}" looks like an answer that was judged wrong. '
                "Name the column of the right answers with --columns answer=NAME. "
                "To learn from judged answers, give `reflexion learn` the path of the file."
            )


def _names_ground_truth(name: str) -> bool:
    """Whether a name says that its column holds the right answer, and nothing else, as `gold_labels` does."""
    words = {word.removesuffix("s") for word in name.split("_")}
    telling = _GROUND_TRUTH_WORDS | _GROUND_TRUTH_ADJECTIVES if len(words) > 1 else _GROUND_TRUTH_WORDS
    return bool(words & telling) and words <= telling | _ANSWER_WORDS


def langsmith_split(row: Mapping[str, Any]) -> str | None:
    """LangSmith's splits can have any name, so only those that name a side are followed."""
    metadata = structured(row.get("metadata"))
    splits = (
        metadata.get("dataset_split") if isinstance(metadata, dict) else row.get("metadata_dataset_split")
    )
    return side_named(split_in(splits))


def _is_checked(row: Mapping[str, Any]) -> bool:
    return any(is_filled(row.get(name)) for name in (*_CHECKS, "test", "test_list"))


def _unwrapped(row: Mapping[str, Any], given: Mapping[str, str], *, custom: bool) -> dict[str, Any]:
    """Lift out the fields of LangSmith's `inputs` and `outputs`, or of a `task` as our graphs take it."""
    flat, inputs, outputs = _taken_apart(row, set(given.values()))
    if isinstance(inputs.get("task"), dict):
        inputs |= inputs.pop("task")
    inputs = request_in(inputs)
    if "answer" not in given:
        inputs, outputs = with_reply(inputs, outputs, needs_answer=not custom)
    for field, names, inner in (("prompt", _OWN_PROMPTS, inputs), ("answer", _ANSWERS, outputs)):
        known = {*names, *given.values(), *_CHECKS, *_OF_CODE}
        is_named = field in given or known & inner.keys() or names & flat.keys()
        if inner and not is_named:
            if len(inner) == 1:  # The only input is the prompt, and the only output the answer.
                inner = {field: next(iter(inner.values()))}
            elif field == "answer":
                inner = {field: inner}
        elif field == "answer":  # No output may reach the actor as a column of data.
            inner = {
                key if key in known and key not in flat else f"output_{key}": v for key, v in inner.items()
            }
        flat |= inner
    return flat


def _taken_apart(row: Mapping[str, Any], named: set[str]) -> tuple[Fields, Fields, Fields]:
    """A row's plain fields, its inputs and its outputs. The columns that the user has `named` stay plain."""
    flat = dict(row)
    inputs: Fields = {}
    outputs: Fields = {}
    is_table = _is_langsmith_table(row)
    # An experiment's table has the model's `outputs` beside the `reference`.
    answer_prefix = "reference" if any(name.startswith("reference_") for name in row) else "output"
    for name in row:
        if name in named:
            continue
        if is_table and (side := _SIDE.fullmatch(name)):
            if name.startswith("input"):
                inputs[side[2]] = flat.pop(name)
            elif name.startswith(answer_prefix):
                outputs[side[2]] = flat.pop(name)
        elif name in ("inputs", "outputs", "input", "task"):
            inner = structured(row[name]) if name in ("inputs", "outputs") else row[name]
            if isinstance(inner, dict) and inner:
                target = outputs if name == "outputs" else inputs
                target.update({field_name(key): value for key, value in inner.items()})
                del flat[name]
    return flat, inputs, outputs


def _is_langsmith_table(row: Mapping[str, Any]) -> bool:
    """Whether the columns are named like `input_question` and `output_answer`."""
    has_own_prompt = row.keys() & (_OWN_PROMPTS - {"input_text"})
    return not has_own_prompt and any(map(_SIDE.fullmatch, row.keys() - _ANSWERS))
