import ast
import json

from conftest import ROOT

from reflexion_graph.prompts import DEFAULTS, load_prompts

PACKAGE = ROOT / "reflexion_graph"
TAKING_A_NAME = ("render", "reviewer_messages", "instructions", "_failures", "EditError", "Reply")
TAKING_A_NAME += ("._prompt", "quoting", "Part", "TaskRun", "_listed")
# Their names are put together, or are those of export formats.
COMPUTED = {"chain_of_thought_in_full", "react_in_full", "planner", "grounder"}


def prompts_named_in(source):
    """The strings that stand where a prompt is chosen. A key or a flag of the same name does not count."""
    places = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and any(word in ast.unparse(node.func) for word in TAKING_A_NAME):
            places += [
                *node.args[:2],
                *(each.value for each in node.keywords if each.arg in ("problem", "example_prompt")),
            ]
        elif isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith(("prompts", "DEFAULTS")):
            places.append(node.slice)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            if ast.unparse(node).startswith(("prompt =", "example_prompt", "problem")):
                places.append(node)
        elif isinstance(node, ast.ClassDef) and node.name == "Match":
            places += node.body
    return {each.value for place in places for each in ast.walk(place) if isinstance(each, ast.Constant)}


def test_a_key_with_the_name_of_a_prompt_is_no_use_of_it():
    assert prompts_named_in('render(brief, "retry"); state["task"]') == {"retry"}


def test_every_prompt_is_used():
    named = set().union(*(prompts_named_in(path.read_text()) for path in PACKAGE.rglob("*.py")))
    assert DEFAULTS.keys() - named - COMPUTED == set()


def test_no_two_folders_have_a_prompt_of_the_same_name():
    assert len(list(PACKAGE.glob("prompts/*/*.md"))) == len(DEFAULTS)


def test_a_replacement_for_any_released_prompt_is_still_accepted():
    released = json.loads((ROOT / "tests/formats/1/prompts.json").read_text())
    texts = {
        name: " ".join(["Mine.", *(f"{{{each}}}" for each in fields)]) for name, fields in released.items()
    }
    assert load_prompts(texts) == texts
