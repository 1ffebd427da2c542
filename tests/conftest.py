import sys
from contextlib import nullcontext

import pytest
from scripted import ScriptedModel, shared_words

from benchmarks.traffic import simulated_observer
from ptrue.cli import main
from ptrue.models import opening


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Files of real models go first, so that one worker is not left alone with them at the end."""
    real = set()
    for item in items:
        if mark := item.get_closest_marker("real"):
            real.add(item.path)
        if (mark and not mark.kwargs.get("quick")) or {"cluster", "browser"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: (item.path not in real, len(item.path.parts)))


@pytest.fixture(autouse=True)
def private_store(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("store")
    monkeypatch.setenv("PTRUE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def observer_network(request):
    """Outside tests of real models, the shipped heads sit on a network that compares words."""
    real = request.node.get_closest_marker("real") or "tiny_observers" in request.fixturenames
    with nullcontext() if real else simulated_observer(shared_words):
        yield


@pytest.fixture
def script(monkeypatch):
    """Makes scripted models, which `calibrate` and `load` then open by name."""
    models = {}

    def make(name="scripted", **options):
        models[name] = ScriptedModel(name, **options)
        return models[name]

    def open_model(name, precision=None, **options):
        if options.get("base_url") or name not in models:
            return opening.open_model(name, precision=precision, **options)
        models[name].precision = precision or "float32"
        return models[name]

    monkeypatch.setattr("ptrue.models.pool.open_model", open_model)
    return make


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command line in a scratch folder, giving its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["ptrue", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return command
