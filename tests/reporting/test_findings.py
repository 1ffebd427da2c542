"""A report leads with its worst finding, gives one figure for one thing, and says what is next."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from claims_judge import judging, score
from scripted import questions

import ptrue
from ptrue.data.writing import write_table
from ptrue.profiles.profile import read_profile
from ptrue.profiles.stats import CalibrationStats, GroupCounts, SignalMetrics
from ptrue.reporting import signal_notes
from ptrue.reporting.limits import Limit
from ptrue.reporting.mistakes import mistakes_of
from ptrue.reporting.report import analysis_of, with_checks
from ptrue.reporting.rounding import beside, typable
from ptrue.reporting.spans import confidence_text, threshold_text
from ptrue.reporting.tables import grids


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr("ptrue.stats.bootstrap.resamples_for", lambda rows: 60)


def table(n=600, top=1.0, asking="Q"):
    chance, luck = np.random.default_rng(0).random((2, n))
    return [
        {"id": i, "question": f"{asking}{i}", "topic": "law" if i % 10 == 0 else "art"}
        | {"confidence": top * p, "correct": bool(x < top * p)}
        for i, (p, x) in enumerate(zip(chance, luck, strict=True))
    ]


def verdict(*source, **options):
    return ptrue.report(*source, **options).to_dict()["verdict"]


def calibrate(rows=None, **options):
    defaults = {"model": "scripted", "risk": 0.2, "progress": False, "signals": "likelihood"}
    return ptrue.calibrate(rows or questions(300), **defaults | options)


def test_a_comparison_gets_an_overall_reading():
    good = table()
    noisy = [
        row | {"confidence": (row["confidence"] + i % 7 / 7) / 2} for i, row in enumerate(good)
    ]
    assert verdict(noisy, against=good).startswith("Against the other run, this run is worse in")
    assert verdict(good, against=noisy).endswith("and clearly worse in nothing.")
    assert verdict(good, against=good) == "This run is not clearly different from the other run."


def test_a_better_model_needs_no_attention(script):
    script(), script("large", accuracy=0.85, tokens=3.0)
    found = verdict(calibrate(model="large"), against=calibrate())
    assert "better in Accuracy" in found and "attention" not in found


def test_a_risk_that_no_threshold_reaches_leads():
    assert "no fault" in verdict(table(top=0.7))
    assert "no threshold reaches a risk of 1%" in verdict(table(top=0.7), risk=0.01)


@pytest.mark.parametrize("options", [{"threshold": 0.7}, {"risk": 0.2}, {}])
def test_a_bad_group_leads_and_comes_first(options):
    rows = table(2000)
    for row in rows[::10]:
        row["correct"] &= row["id"] % 50 < 20
    found = ptrue.report(rows, by="topic", **options).to_dict()
    assert "group" in found["verdict"] and "'law'" in found["diagnoses"][0]["finding"]
    assert list(found["groups"]) == ["law", "art"]
    assert "no fault" in verdict(table(2000), by="topic", **options)


def test_a_small_bad_group_and_a_small_excess_are_not_called_faultless():
    rows = [row | {"topic": "art"} for row in table()]
    rows += [{"confidence": 0.9, "correct": i > 3, "topic": "law"} for i in range(9)]
    assert "'law', 4 of 9" in verdict(rows, by="topic", threshold=0.85, risk=0.1)
    observed = ptrue.report(rows, threshold=0.8).to_dict()["observed_risk"]
    said = str(ptrue.report(rows, threshold=0.8, risk=observed - 0.005))
    assert "where the risk allows" in said.splitlines()[0] and "1. Raise the threshold" in said


def test_a_profile_with_groups_reports_what_it_will_do(script):
    script()
    rows = [row | {"topic": f"t{i % 12}"} for i, row in enumerate(questions(300))]
    profile = calibrate(rows, by="topic")
    assert profile.threshold is not None
    report = with_checks(ptrue.report(profile), [Limit("coverage", "under", 0.1)])
    assert "no group got a threshold" in str(report) and "can be accepted" not in str(report)
    found = report.to_dict()
    assert (found["by_group"]["coverage"], found["checks"][0]["passed"]) == (0, False)

    stored = read_profile(profile)
    spec = replace(stored.spec, group_thresholds={"law": None, "art": 0.9})
    counts = {"law": GroupCounts(10, None, 0, 0), "art": GroupCounts(90, 0.9, 30, 2)}
    mixed = ptrue.Profile(replace(stored, spec=spec, stats=replace(stored.stats, groups=counts)))
    assert "1 of 2 groups got no threshold" in verdict(mixed)
    passing = [row["topic"] == "art" and row["confidence"] >= 0.9 for row in table()]
    assert ptrue.report(table(), profile=mixed).to_dict()["coverage"] == np.mean(passing)


def test_every_share_counts_the_rows_with_no_confidence():
    rows = [row | {"confidence": None} if row["id"] % 5 == 1 else row for row in table()]
    found = ptrue.report(rows, risk=0.3).to_dict()
    share = np.mean([(row["confidence"] or 0) >= found["threshold"] for row in rows])
    assert found["coverage"] == share and f"accepts {share:.1%} of all 600" in str(found["summary"])
    assert f"accepts {share:.0%}," in str(ptrue.report(rows, risk=0.3, threshold=0))


def test_a_profile_heeds_the_risk_and_names_commands_that_work(run, script):
    script()
    calibrate(run_dir="my p.run").save("my p.ptrue")
    own = ptrue.report("my p.ptrue")
    assert ptrue.report("my p.ptrue", risk=0.2).to_dict() == own.to_dict()
    quotes = mistakes_of(analysis_of(ptrue.report("my p.run")))
    assert len(quotes.shown) == quotes.total > 10
    strict = ptrue.report("my p.ptrue", risk=0.05).to_dict()
    assert strict["threshold"] > own.to_dict()["threshold"]
    assert (strict["observed_risk"] <= 0.05, strict["delta"]) == (True, None)
    write_table("LOG.csv", ["question", "answer"], [{"question": "Question 1?", "answer": "a"}])
    commands = re.findall(r"`ptrue (.*?)`", str(own).split("What to do next")[1])
    assert [run(*shlex.split(x.replace("LOG", "LOG.csv")))[0] for x in commands] == [0, 0]
    shown = re.search(r"At a confidence of (\S+)", str(own))[1]
    typed = ptrue.report("my p.ptrue", threshold=float(shown)).to_dict()
    assert typed["coverage"] == own.to_dict()["coverage"]


def test_each_signal_gets_its_own_reason():
    signals = {
        "entropy": SignalMetrics(0.8, 100, 0, kept=True),
        "p_true": SignalMetrics(0.8, 100, 30, kept=True),
        "likelihood": SignalMetrics(0.5, 100, 0, kept=False),
        "agreement": SignalMetrics(0.8, 100, 90, kept=False),
        "custom_gone": SignalMetrics(0.8, 60, 0, kept=False, missing=40),
    }
    stats = replace(CalibrationStats.of(), signals=signals)
    starts = ("Yes: free", "Yes: it adds", "No: near chance", "No: too little", "No: missing in 40")
    for name, start in zip(signals, starts, strict=True):
        assert signal_notes.reason(name, stats, helps=True).startswith(start)
    assert signal_notes.meaning("custom_gone") == "Your own signal"


def test_ids_that_only_number_the_rows_do_not_pair_them():
    found = ptrue.report(table(), against=table(asking="Other")).to_dict()
    assert "same ids but different questions" in found["verdict"]
    assert found["comparison"]["matched_by"] is None
    renumbered = [row | {"id": i} for i, row in enumerate(table()[::-1])]
    found = ptrue.report(table(), against=renumbered).to_dict()["comparison"]
    assert (found["matched_by"], found["metrics"]["auroc"]["interval"]) == ("question", [0, 0])
    reworded = ptrue.report(table(), against=table(asking="Other"), columns={"question": ""})
    assert reworded.to_dict()["comparison"]["matched_by"] == "id"


def test_a_shown_threshold_accepts_the_same_rows():
    assert [typable(x, []) for x in (0.723, 0.0, 0.00041, 0.26742789)] == [
        *("0.723", "0", "0.00041", "0.2674")
    ]
    rng = np.random.default_rng(0)
    for values in (rng.random(100), rng.random(100) ** 40, 1 - rng.random(100) ** 9):
        for bar in values:
            assert ((values >= float(typable(bar, values))) == (values >= bar)).all()
            assert all((float(beside(x, bar)) < bar) == (x < bar) for x in (bar, bar * 0.9999))


def test_a_claims_number_agrees_with_its_label(script):
    judging(script())
    scored = replace(score(ptrue.load(model="scripted"), "It is 95 sure."), threshold=0.7)
    assert threshold_text(scored).startswith("0.70 ")
    assert [confidence_text(scored, x) for x in (0.698, 0.7, 0.2999)] == ["0.698", "0.70", "0.2999"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_every_group_keeps_its_mistakes_whole(tmp_path, suffix):
    span = {"start": 0, "end": 5, "text": "It is", "confidence": 0.1, "unsupported": [[3, 5]]}
    rows = [
        row
        | {"topic": f"t{row['id'] % 60}", "answer": f"It is {'x' * 600}{row['id']}"}
        | {"context": ["One.", f"Two {row['id']}."], "spans": [span | {"passage": "One."}]}
        | ({"confidence": None} if row["id"] % 7 == 0 else {})
        for row in table(2600)
    ]
    write_table(path := tmp_path / f"rows.{suffix}", list(rows[0]), rows)
    found = analysis_of(ptrue.report(path, by="topic"))
    quotes = mistakes_of(found)
    assert (len(quotes.shown), len(quotes.groups), len(grids(found)["groups"].rows)) == (
        1000,
        60,
        60,
    )
    assert quotes.total == sum(row["confidence"] is not None and not row["correct"] for row in rows)
    for one in quotes.shown:
        row = rows[int(one.id)]
        assert (one.answer, list(one.sources)) == (row["answer"], row["context"])
        assert (one.groups, one.marks, row["correct"]) == ({"": row["topic"]}, [(3, 5)], False)


def test_text_can_be_left_out_and_a_changed_file_lends_none(tmp_path):
    rows = [row | {"answer": "A", "context": "Secret"} for row in table(60)]
    write_table(path := tmp_path / "rows.csv", list(rows[0]), rows)

    def quoted(**columns):
        return mistakes_of(analysis_of(ptrue.report(path, columns=columns))).shown

    assert quoted()[0].sources == ["Secret"]
    assert not quoted(context="")[0].sources and not quoted(question="", answer="")
    found = analysis_of(ptrue.report(path))
    write_table(path, list(rows[0]), rows[::-1])
    left = mistakes_of(found)
    assert "changed after it was read" in left.advice
    assert not any(rows[int(one.question[1:])]["correct"] for one in left.shown)


def test_an_evaluations_log_gives_all_its_mistakes(tmp_path):
    samples = [
        {"doc_id": i, "doc": {"question": f"Q{i}"}, "filtered_resps": ["A"], "target": "B"}
        | {"arguments": {"gen_args_0": {"arg_0": f"Q{i}", "arg_1": {}}}, "resps": [["A"]]}
        | {"metrics": ["exact_match", "confidence"], "exact_match": i % 2, "confidence": i / 40}
        for i in range(40)
    ]
    write_table(path := tmp_path / "samples.jsonl", list(samples[0]), samples)
    assert len(mistakes_of(analysis_of(ptrue.report(path))).shown) == 20
