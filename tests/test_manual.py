"""The manual's long commands, and its snippets that need a server, on small stand-ins.

test_main_job.py runs the `python` blocks, and ptrue's commands in `sh` blocks, on a real model.
"""

import argparse
import io
import json
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, nullcontext
from itertools import pairwise
from pathlib import Path

import pytest
import stand_ins
from gateway import app_in_thread
from manual import PAGES, ROOT, commands, snippets
from stub_server import StubServer, text_of
from typer.main import get_command

import ptrue
from ptrue.cli.commands import app
from ptrue.data.own_file import open_suite
from ptrue.models import opening
from ptrue.research.studies import folder

ILLUSTRATIONS, ON_A_REAL_MODEL = {"text"}, {"python", "sh"}
SMALLER = {
    ("calibrate",): ["--budget", 0],
    ("study",): ["--limit", 3, "--samples", 2, "--shots", 1],
    ("train", "sft"): ["--limit", 16, "--test-limit", 8],
    ("train", "rl"): ["--limit", 16, "--test-limit", 8, "--steps", 2],
    ("train", "compare"): ["--test-limit", 8],
    ("serve",): ["--port", 0],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    home = tmp_path_factory.mktemp("manual")
    stand_ins.write_benchmarks(home / "path/to/data")
    stand_ins.write_users_files(home)
    return home


@pytest.fixture(scope="module")
def trainable(tmp_path_factory):
    return stand_ins.save_trainable(tmp_path_factory.mktemp("trainable"))


@pytest.fixture
def scripted_models(monkeypatch):
    """Any name but a folder's or a server's opens a scripted model, on no cluster."""

    def open_model(name, ray=None, **options):
        if options.get("base_url") or Path(name).is_dir():
            return opening.open_model(name, **options)
        return stand_ins.StandIn(name)

    monkeypatch.setattr("ptrue.models.pool.open_model", open_model)
    monkeypatch.setattr("ptrue.research.studies.running._by_size", lambda lab, names: names)
    monkeypatch.setattr("ptrue.research.studies.estimates._RESAMPLES", 20)
    monkeypatch.setattr("ptrue.research.training.scoring.figures.resamples_for", lambda rows: 20)
    write = folder.write_findings  # Figures are slow to draw.
    monkeypatch.setattr(
        folder, "write_findings", lambda place, found, *_: write(place, found, {}, {})
    )


class Reader:
    """Follows a page from the top, with a stub wherever it names a server."""

    def __init__(self, run, stub, patch, stack, request):
        self.run, self.stub, self.patch, self.stack, self.request = run, stub, patch, stack, request
        self.gateway = None
        patch.setattr("uvicorn.run", self.serve)
        patch.setattr("ptrue.server.running.Runner.run", lambda own, _: self.serve(own.config.app))
        patch.setattr("ptrue.labelling.by_person.Page.opened", lambda _: nullcontext(self.mark))
        stub.override = self.mark_by_model

    def serve(self, app):
        self.gateway = self.stack.enter_context(app_in_thread(app))
        key, sources = {"authorization": "Bearer client-key"}, {"context": "It is item 1."}
        observers = {"grounded", "mine.ptrue", "shop.ptrue", "routes.toml"}
        observed = {"ptrue": sources} if observers & {*sys.argv} else {}
        reply = self.gateway.chat("Question 1?", headers=key, **observed)
        assert 0 < reply.json()["ptrue"]["confidence"] < 1

    def mark(self, desk):
        while item := desk.next_item():
            desk.label(item.id, not re.search("something|Oslo", item.answer))

    def mark_by_model(self, body):
        marking = body["model"] == "big-model" and sys.argv[1] in ("label", "audit")
        return str(not re.search("something|Oslo", text_of(body))) if marking else None

    def local(self, text):
        return re.sub(r"http://localhost:\d+/v1", self.stub.base_url, text)

    def console(self, code):
        for program, *words in commands("console", self.local(code)):
            if program == "ptrue":
                status, _, err = self.run(*self.prepared(words))
                assert status == 0, f"{words}: {err}"

    def prepared(self, words):
        """Make what the command takes for granted, and cut it down to size."""
        given = dict(pairwise(words))
        if "<" in given:
            typed = io.BytesIO(Path(given["<"]).read_bytes())
            self.patch.setattr(sys, "stdin", io.TextIOWrapper(typed))
            words = words[: words.index("<")]
        if words[:2] == ["train", "sft"]:
            shutil.copytree(self.request.getfixturevalue("trainable"), given["-m"])
        if words[0] == "study" and "--head" in given:
            options = {"model": given["-m"], "samples": 0, "progress": False}
            ptrue.train_head("ik", "triviaqa", given["--head"], **options)
        if given.get("-p") == "shop.ptrue":  # The tutorial's `sh` blocks make it on a real model.
            ptrue.certify(ROOT / "examples/shop_log.jsonl", progress=False).save("shop.ptrue")
        if "--against" in given and words[0] == "audit":
            shutil.copy(words[1], given["--against"])
        if words[0] == "label":  # Or it would find every row labelled.
            for path in Path().glob(f"{given['-o']}*"):
                path.unlink()
        smaller = (more for start, more in SMALLER.items() if tuple(words[: len(start)]) == start)
        return [*words, *next(smaller, ())]

    def py(self, code):
        if self.gateway:
            code = code.replace("http://127.0.0.1:8000/v1", self.gateway.base_url)
        keys = {"client_key": "client-key", "review_key": "review-key"}
        exec(code, keys | {"my_search": lambda question: ["It is item 1."]})

    def yaml(self, code):
        """A guardrail's class, or the steps of a workflow less those that fetch or install."""
        for name in re.findall(r"guardrail: (.*)", code):
            assert callable(pkgutil.resolve_name(name))
        self.console(
            "".join(re.findall(r"- run: (ptrue .*\n)", code)).replace("ptrue ", "$ ptrue ")
        )

    def toml(self, code):
        Path("routes.toml" if "[[route]]" in code else "policy.toml").write_text(self.local(code))

    def json(self, code):
        row = json.loads(code)
        stand_ins.write_lines("labelled.jsonl", (row | {"question": f"{n}?"} for n in range(40)))

    def csv(self, code):
        Path("shown.csv").write_text(code)
        suite = open_suite("shown.csv")
        items = [*suite.items("train"), *suite.items("test")]
        assert sum(bool(item.row.references) for item in items) == code.count("\n") - 1


def on_stand_ins(page):
    return [block for block in snippets(page) if block[0] not in ILLUSTRATIONS | ON_A_REAL_MODEL]


def case(page):
    text = "".join(code for _, code in on_stand_ins(page))
    unsafe = "functions:" in text and not shutil.which("bwrap")
    marks = [pytest.mark.skipif(unsafe, reason="needs bubblewrap")]
    return pytest.param(page, id=page.name, marks=marks + [pytest.mark.real] * ("cosine" in text))


@pytest.mark.parametrize("page", [case(page) for page in PAGES if on_stand_ins(page)])
@pytest.mark.slow
def test_the_long_examples_run(page, files, scripted_models, run, monkeypatch, request):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    monkeypatch.setenv("PTRUE_DATA_DIR", str(files / "path/to/data"))
    monkeypatch.setattr("ptrue.guard.load.DEFAULT", Path("support.ptrue"))
    ptrue.calibrate("questions.csv", risk=0.4, budget=0, progress=False).save("support.ptrue")
    with StubServer() as stub, ExitStack() as stack:
        reader = Reader(run, stub, monkeypatch, stack, request)
        for language, code in on_stand_ins(page):
            getattr(reader, language)(code)


class Parsed(Exception):
    pass


def check_benchmark(words, patch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, arguments=None):
        raise Parsed(parse(parser, words[2:]))

    patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    patch.syspath_prepend(ROOT)
    with pytest.raises(Parsed):
        runpy.run_path(ROOT / f"{words[1].replace('.', '/')}.py", run_name="__main__")


def check_make(words, _):
    subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)


def check_pip(words, _):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.fullmatch(r"install \.\[(.*)\]", " ".join(words))[1].split(",")
    assert set(extras) <= project["optional-dependencies"].keys()


def check_options(command, words):
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, words)


def check_ray(words, _):
    from ray.scripts.scripts import cli

    check_options(cli, words)


def check_accelerate(words, _):
    from accelerate.commands.launch import launch_command_parser

    options = launch_command_parser().parse_args(words[1:])
    assert (words[0], options.module, options.training_script) == ("launch", True, "ptrue")
    check_options(get_command(app), options.training_script_args)


CHECKS = {
    "python": check_benchmark,
    "make": check_make,
    "pip": check_pip,
    "ray": check_ray,
    "accelerate": check_accelerate,
}
OTHER_PROGRAMS = {
    " ".join(words): words
    for page in PAGES
    for block in snippets(page)
    for words in commands(*block)
    if words[0] != "ptrue"
}


@pytest.mark.parametrize("line", OTHER_PROGRAMS)
@pytest.mark.slow
def test_other_programs_accept_their_arguments(line, monkeypatch):
    """These install packages, take hours, or need GPUs or other machines, so none is started."""
    program, *words = OTHER_PROGRAMS[line]
    CHECKS[program](words, monkeypatch)


def heading_anchors(page):
    text = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in heading_anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert {page.name for page in PAGES} - linked == {"README.md", "api.md"}


@pytest.mark.slow
def test_the_site_builds_with_no_warning_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    shown = set(re.findall(r'id="ptrue\.([\w.]+)"', (tmp_path / "api.html").read_text("utf-8")))
    assert shown >= {*ptrue.__all__, *(f"metrics.{name}" for name in ptrue.metrics.__all__)}
    assert 'src="figures/marked-answer.png"' in (tmp_path / "index.html").read_text("utf-8")
