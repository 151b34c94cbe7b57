"""Count the package's lines of code at each commit named: python -m benchmarks.lines a34a3a6 HEAD"""

import ast
import subprocess
import sys


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True)


def code_lines(source: str) -> int:
    """Lines that are not blank, a comment or part of a docstring."""
    lines = dict(enumerate(source.splitlines(), 1))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            lines |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), "")
    return sum(bool(line.strip()) and not line.lstrip().startswith("#") for line in lines.values())


if __name__ == "__main__":
    for commit in sys.argv[1:]:
        paths = git("ls-tree", "-r", "--name-only", commit, "reflexion_graph").split()
        sources = [git("show", f"{commit}:{path}") for path in paths if path.endswith((".py", ".pyi"))]
        print(commit, sum(map(code_lines, sources)))
