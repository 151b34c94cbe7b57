"""Which of a file's columns holds the prompt, the answer and so on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from reflexion_graph.experiments.datasets.cells import field_name, is_filled, structured
from reflexion_graph.experiments.datasets.splitting import side_named, split_in

Fields: TypeAlias = dict[str, Any]

# For each field, groups of the names that it goes by. A later group counts only where no earlier one does.
_NAMES = {
    "prompt": (
        "question prompt",
        "input inputs query user_input instruction problem messages question_text input_text user_query",
        "task",
    ),
    "answer": (
        "answer answers expected expected_answer expected_output expected_response expected_result "
        "ground_truth groundtruth reference_answer reference_output correct_answer gold gold_answer "
        "golden_answer ideal answerkey answer_key",
        "reference reference_outputs target correct final_answer",
        "output outputs label solution response completion",
    ),
    "context": ("context", "contexts retrieved_contexts passage"),
    "history": ("history", "chat_history"),
    "choices": ("choices", "options"),
    "id": ("task_id", "id", "_id", "name"),
}
SURE_HEADER = 3  # The rank of a row that can only be the header.

_SURE_NAMES = {"question", "prompt", "answer"}
_GROUND_TRUTH_WORDS = {
    "truth",
    "groundtruth",
    "gt",
    "gold",
    "golden",
    "expected",
    "reference",
    "correct",
    "ideal",
    "target",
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
FIELDS = (*_NAMES, *_CHECKS, "language", "data", "answer_index", "answer_number", "split", "group")

_LANGSMITH_SPLIT = "metadata.dataset_split"
_OF_CODE = ("test", "test_list", "test_imports", "test_setup_code", "entry_point", "code")
_SIDE = re.compile(r"(?:(inputs?)|outputs?|reference)_(.+)")  # As LangSmith names the columns of a table.


class Columns:
    """Gives a row's fields our names. `given` is `--columns`: `prompt=Frage,answer=Antwort`, or a mapping."""

    def __init__(self, given: str | Mapping[str, str] | None = None) -> None:
        self.given = given_columns(given, FIELDS, {"question": "prompt", "reference": "answer"})
        self._prompts = {self.given["prompt"]} if "prompt" in self.given else _all_names("prompt")
        self._others = {*_all_names("answer"), *_CHECKS, "id", *self.given.values()} - self._prompts

    def rank(self, names: Iterable[str]) -> int:
        """How much these names look like a header, from 0 to `SURE_HEADER`."""
        found = set(names) - {""}
        sides = [side for name in found if (side := _SIDE.fullmatch(name))]
        has_prompt = found & self._prompts or any(side[1] for side in sides)
        has_check = (
            found & self._others or any(not side[1] for side in sides) or any(map(_names_ground_truth, found))
        )
        if (has_prompt and has_check) or {"text", "test_list"} <= found:  # The second is MBPP's.
            return SURE_HEADER
        return min(len(found), SURE_HEADER - 1) if has_prompt else 0

    def missing(self, names: Iterable[str]) -> str:
        wanted = f'"{self.given["prompt"]}"' if "prompt" in self.given else '"question" or "prompt"'
        return (
            f"{wanted} column (found: {', '.join(names)[:200]}). "
            "Name the columns with --columns prompt=NAME,answer=NAME."
        )

    def read(self, row: Mapping[str, Any], *, custom: bool) -> tuple[dict[str, Any], dict[str, str]]:
        """The row with our names, and for each of those the column that it came from."""
        row = _unwrapped(row, self.given)
        sources = {field: name for field, name in self.given.items() if name in row}
        for field in _NAMES:
            spoken_for = field in self.given or (field == "answer" and self._numbers_choices)
            if not spoken_for and (name := _choose(field, row, set(sources.values()))):
                sources[field] = name
        if "split" not in (*sources, *row) and (split := langsmith_split(row)):
            row[_LANGSMITH_SPLIT], sources["split"] = split, _LANGSMITH_SPLIT
        if "answer" not in self.given and not self._numbers_choices and not _is_checked(row):
            _find_ground_truth(row, sources, custom=custom)
        rest = {name: value for name, value in row.items() if name not in (*sources.values(), *self.given)}
        return rest | {field: row[name] for field, name in sources.items()}, sources

    @property
    def _numbers_choices(self) -> bool:
        return bool({"answer_index", "answer_number"} & self.given.keys())


def given_columns(
    given: str | Mapping[str, str] | None, fields: Sequence[str], synonyms: Mapping[str, str]
) -> dict[str, str]:
    """The column that `--columns` names for each field."""
    if isinstance(given, str):
        given = dict(pair.partition("=")[::2] for pair in re.split(r",(?=[^,=]*=)", given))
    columns = {}
    for field, column in (given or {}).items():
        field = synonyms.get(field_name(field), field_name(field))
        if field not in fields or not field_name(column):
            raise ValueError(
                "--columns takes FIELD=COLUMN pairs, such as prompt=Frage,answer=Antwort. "
                f"The fields are: {', '.join(fields)}."
            )
        columns[field] = field_name(column)
    return columns


def is_answer_column(name: str) -> bool:
    side = _SIDE.fullmatch(name)
    return name in _all_names("answer") or bool(side and not side[1]) or "solution" in name


@cache
def is_likely_answer(name: str, *, has_answer: bool) -> bool:
    """Whether a column that was not taken for the answer may hold one all the same."""
    by_its_kind = not has_answer and _KINDS_OF_ANSWER.fullmatch(name)
    return bool(by_its_kind or _LIKELY_ANSWER.search(name) or _names_ground_truth(name))


@cache
def _all_names(field: str) -> frozenset[str]:
    return frozenset(" ".join(_NAMES[field]).split())


def _choose(field: str, row: Mapping[str, Any], taken: set[str]) -> str | None:
    for group in _NAMES[field]:
        names = [name for name in group.split() if name in row and name not in taken]
        if field == "answer" and _is_checked(row):  # Then a `solution` is only a sample.
            names = [name for name in names if name == "answer"]
        filled = [name for name in names if is_filled(row[name])]
        same = all(str(row[name]) == str(row[filled[0]]) for name in filled)
        if not same and not set(filled) <= _SURE_NAMES:
            raise ValueError(
                f'both "{filled[0]}" and "{filled[1]}" could be the {field}. '
                f"Choose with --columns {field}={filled[-1]}."
            )
        if field == "answer" and not filled and _has_choices(row) and is_filled(row.get("label")):
            continue  # AGIEval leaves `answer` empty where `label` has the letter.
        if filled or (names and field in ("prompt", "answer")):
            return (filled or names)[0]
    return None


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


def _has_choices(row: Mapping[str, Any]) -> bool:
    return any(is_filled(row.get(name)) for name in _all_names("choices"))


def _is_checked(row: Mapping[str, Any]) -> bool:
    return any(is_filled(row.get(name)) for name in (*_CHECKS, "test", "test_list"))


def _unwrapped(row: Mapping[str, Any], given: Mapping[str, str]) -> dict[str, Any]:
    """Lift out the fields of LangSmith's `inputs` and `outputs`, or of a `task` as our graphs take it."""
    flat, inputs, outputs = _taken_apart(row, set(given.values()))
    if isinstance(inputs.get("task"), dict):
        inputs |= inputs.pop("task")
    for field, inner in (("prompt", inputs), ("answer", outputs)):
        known = {*_all_names(field), *given.values(), *_CHECKS, *_OF_CODE}
        is_named = field in given or known & inner.keys() or _all_names(field) & flat.keys()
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
    has_own_prompt = row.keys() & (_all_names("prompt") - {"input_text"})
    return not has_own_prompt and any(map(_SIDE.fullmatch, row.keys() - _all_names("answer")))
