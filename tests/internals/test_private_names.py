"""Other libraries' private names are used in `engine/internals/` and nowhere else."""

import ast
import re
from pathlib import Path

import pytest

import reflexion_graph

PACKAGE = Path(reflexion_graph.__file__).parent

# These run inside the sandbox, where the package cannot be imported. The sandbox's tests cover them.
SANDBOXED = {"tasks/sandbox/supervisor/multiprocess.py", "tasks/code/python/harness/__init__.py"}
NAMED_TUPLE_API = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
ANNOTATIONS = {"_SubParsersAction"}  # What `add_subparsers` returns has no public name.
OURS = {"_given", "_lines"}
UNDOCUMENTED = {"run_map", "tap_output_iter"}


def is_private(name):
    is_ours = name in OURS or name.startswith("_reflexion")
    return name in UNDOCUMENTED or (
        bool(re.fullmatch(r"_+[A-Za-z]\w*(?<!__)", name))
        and name not in NAMED_TUPLE_API | ANNOTATIONS
        and not is_ours
    )


def private_names(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls") | ast.Call(func=ast.Name(id="super"))):
                pass
            case ast.Attribute(attr=name) if is_private(name) and ast.unparse(node) != "os._exit":
                yield name
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(name), *_]
            ):
                yield from filter(is_private, [name])
            case ast.Constant(str(text)) if text.startswith("__pregel"):
                yield text
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                paths = [getattr(node, "module", None) or "", *(each.name for each in names)]
                yield from filter(is_private, ".".join(paths).split("."))


def test_no_private_name_is_used_outside_the_internals():
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    found = {
        f"{file}: {name}"
        for file, path in files.items()
        if not file.startswith("engine/internals/") and file not in SANDBOXED
        for name in private_names(path.read_bytes())
    }
    assert not found, "\n".join(sorted(found))


@pytest.mark.parametrize(
    "source",
    [
        "model._llm_type",
        "self.model._client",
        "getattr(store, '_task', None)",
        "config['__pregel_call']",
        "from langgraph._internal import x",
        "from langgraph.types import _x",
        "import langgraph._internal",
        "tracer.run_map",
    ],
)
def test_each_way_to_use_one_is_found(source):
    assert len(list(private_names(source))) == 1
