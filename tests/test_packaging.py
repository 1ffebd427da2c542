import json
import subprocess
import sys
import zipfile
from pathlib import Path

import ptrue
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.profiles.profile import DEFAULT, read_profile
from ptrue.signals.task import SHORT_ANSWERS

EXTRAS = ("torch", "transformers", "psutil", "huggingface_hub")


def without(packages, *arguments):
    """Run the command line where importing any of these packages fails."""
    code = f"import sys; sys.modules.update(dict.fromkeys({packages})); import ptrue.__main__"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = without((*EXTRAS, "numpy", "scipy", "pydantic", "matplotlib", "polars"), "--help")
    assert done.returncode == 0
    assert all(command in done.stdout for command in ("ask", "calibrate", "score", "report"))


def test_a_report_needs_no_extra_and_asking_names_the_one_it_needs(tmp_path):
    (tmp_path / "r.csv").write_text("confidence,correct\n0.9,1\n0.8,0\n0.6,1\n0.3,0\n")
    done = without(EXTRAS, "report", tmp_path / "r.csv", "-o", tmp_path / "r.html", "--json")
    assert json.loads(done.stdout)["auroc"] == 0.75
    assert "<svg" in (tmp_path / "r.html").read_text()
    done = without(EXTRAS, "ask", "Why?")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Running a model here needs the `local` extra")


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    root = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=root,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob(f"ptrue-{ptrue.__version__}-*.whl"))) as wheel:
        packed = set(wheel.namelist())
    files = [p for p in (root / "src").rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    assert {path.relative_to(root / "src").as_posix() for path in files} <= packed


def test_the_shipped_profile_is_for_the_default_model_and_prompt():
    profile = read_profile(DEFAULT)
    assert (profile.spec.model.name, profile.spec.task) == (DEFAULT_MODEL, SHORT_ANSWERS)
    assert 0.5 < profile.spec.threshold < 1
    assert "trivia" in ptrue.report(DEFAULT).to_dict()["calibrated_on"]


def test_every_public_name_resolves():
    assert all(getattr(ptrue, name) for name in ptrue.__all__)
    assert callable(ptrue.report)
