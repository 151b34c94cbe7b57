"""What a plain install brings: its distributions, its size and its time.

    python -m benchmarks.performance.install . ../a-clone-of-another-version

Each project goes into a new virtual environment, with pip and the versions in its own requirements.lock.
"""

import argparse
import json
import subprocess
import tempfile
import time
import venv
from pathlib import Path


def megabytes(folder: Path) -> float:
    return sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def measure(project: Path) -> str:
    with tempfile.TemporaryDirectory() as name:
        environment = Path(name)
        venv.create(environment, with_pip=True, symlinks=True)
        pip = [f"{environment}/bin/python", "-I", "-m", "pip", "--disable-pip-version-check"]
        empty = megabytes(environment)
        started = time.perf_counter()
        subprocess.run(
            [*pip, "install", "--quiet", "--constraint", project / "requirements.lock", project], check=True
        )
        seconds = time.perf_counter() - started
        size = megabytes(environment) - empty
        listed = json.loads(subprocess.check_output([*pip, "list", "--format", "json"]))
    names = sorted(each["name"].lower() for each in listed if each["name"] not in ("pip", "setuptools"))
    return (
        f"{project}: {len(names)} distributions ({len(listed)} with those of an empty environment), "
        f"{size:.0f} MB with bytecode, {seconds:.0f} s\n  {' '.join(names)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path)
    for project in parser.parse_args().projects:
        print(measure(project.resolve()), flush=True)


if __name__ == "__main__":
    main()
