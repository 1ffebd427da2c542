"""The snippets of the README and the docs."""

import re
import shlex
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    """Each block's language and text, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(language, code):
    """The words of each command in a shell block, without the variables that it sets."""
    lines = {"sh": code.splitlines(), "console": re.findall(r"^\$ (.*)", code, re.MULTILINE)}
    variables = {}
    for command in (part for line in lines.get(language, ()) for part in line.split(" && ")):
        words = shlex.split(Template(command).substitute(variables), comments=True)
        while words and (setting := re.fullmatch(r"([A-Z_]+)=(.*)", words[0])):
            variables[setting[1]] = setting[2]
            del words[0]
        if words:
            yield words
