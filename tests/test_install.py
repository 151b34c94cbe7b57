import os
import subprocess
import sys
import zipfile

from conftest import ROOT


def test_the_built_wheel_finds_its_files_and_runs(tmp_path, provider):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        assert "reflexion_graph/py.typed" in wheel.namelist()
    (tmp_path / "prompts.py").write_text("raise SystemExit('an app has modules of its own')")
    provider.replies = ["def one(): return 1", "assert one() == 1"]
    code = "import sys, reflexion_graph.cli as c; assert 'installed' in c.__file__; sys.exit(c.main())"
    command = [sys.executable, "-c", code, "code", "Write one().", *provider.flags]
    path = os.pathsep.join(["installed", os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"def one(): return 1\n")
