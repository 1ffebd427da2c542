"""For `make test-lowest`, which runs these and a few other tests on the lowest versions."""

import importlib
import pkgutil
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

import ptrue

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def test_every_dependency_is_of_the_lowest_release_that_is_allowed():
    extras = [texts for name, texts in PROJECT["optional-dependencies"].items() if name != "dev"]
    higher = {}
    for text in (text for texts in (PROJECT["dependencies"], *extras) for text in texts):
        if (name := Requirement(text).name) != "ptrue":
            lowest = Version(re.search(r">=([\d.]+)", text)[1]).release
            if Version(version(name)).release[: len(lowest)] != lowest:
                higher[text] = version(name)
    assert not higher, f"Raise these bounds to the versions that were tried: {higher}"


def test_every_module_imports():
    names = {module.name for module in pkgutil.walk_packages(ptrue.__path__, "ptrue.")}
    # LiteLLM, which loads the guardrail, has higher bounds of its own.
    assert all(map(importlib.import_module, names - {"ptrue.__main__", "ptrue.server.guardrail"}))
