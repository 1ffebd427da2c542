import pytest
from pupil import Pupil

import ptrue
from ptrue.models import opening


@pytest.fixture
def pupils(monkeypatch):
    """Makes pupils that studies open by name. Those made later count as larger."""
    models = {}

    def make(name="pupil", **options):
        models[name] = Pupil(name, **options)
        return models[name]

    def open_model(name, **options):
        return models[name] if name in models else opening.open_model(name, **options)

    monkeypatch.setattr("ptrue.models.pool.open_model", open_model)
    monkeypatch.setattr(
        "ptrue.research.studies.running._by_size",
        lambda lab, names: sorted(names, key=list(models).index),
    )
    return make


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs a study with few resamples and, unless asked, no figures, which are slow to draw."""
    monkeypatch.setattr("ptrue.research.studies.estimates._RESAMPLES", 60)

    def go(name, data, model="pupil", **options):
        with monkeypatch.context() as patch:
            patch.setattr("ptrue.research.studies.figures.draw", lambda panels, title: None)
            patch.setattr("ptrue.reporting.plots.as_bytes", lambda figure, kind: b"")
            return ptrue.study(name, tmp_path / "run", data=data, model=model, **options)

    return go
