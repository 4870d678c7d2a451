"""The pages and the index of `diagnose --report`, for a model of the user's own."""

import dataclasses
import datetime
import html.parser
import json
import shutil
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import hvdc_jax as hj
from hvdc_jax.report import sentences
from tests.commands import run
from tests.toys import recording, three_phase, write_csv

LABELS = ("normal", "=1+1", "<script>$x^$")
CHANNELS = ("<b>电流", "@Ток", "_a&b")


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src")) and value[0] != "#"]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def data():
    return dataclasses.replace(three_phase(per_class=10, samples=80, labels=LABELS), channels=CHANNELS)


@pytest.fixture(scope="module")
def model(data):
    return hj.train(data, "softmax", progress=False)


@pytest.fixture
def folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flag = np.arange(80)[:, None] > 30
    for name, values in {"calm": data.signals[0], "=A1 #%": data.signals[2], "loud": 1e3 * data.signals[0]}.items():
        write_csv(tmp_path / "in" / f"{name}.csv", np.c_[values, flag], data.sample_rate, [*CHANNELS, "<i>trip"])
    shutil.copy(tmp_path / "in" / "calm.csv", tmp_path / "-calm.csv")
    (tmp_path / "in" / "torn.csv").write_text("nothing to see")
    return tmp_path


def test_the_index_ranks_and_totals_and_users_text_stays_text(model, folder):
    index = Page(hj.write_pages(model, ["in", "-calm.csv"], "out"))
    table = pd.read_csv("out/index.csv")
    assert table["attention"].tolist() == ["fault", "unknown", "no finding", "no finding", "unreadable"]
    assert "'-calm.csv" in table["file"].tolist()
    assert "no rows of numbers" in table["error"][4] and "torn.csvno rows of numbers" in index.text
    assert [unquote(link) for link in index.links] == ["index.csv", *table["page"].dropna()]
    assert "5 recordings" in index.text and "no finding2" in index.text
    page = Page(folder / "out" / table["page"][0])
    assert not (page.tags | index.tags) & {"script", "b", "i"} and "svg" in page.tags and not page.links
    assert all(text in page.text for text in (*CHANNELS, f"Fault {LABELS[2]}", "<i>trip went to 1", "=A1 #%.csv"))


def test_only_our_own_files_are_replaced_and_only_when_asked(model, folder):
    hj.write_pages(model, "in", "in", pages="findings")
    assert sorted(path.name for path in folder.glob("in/*.html")) == ["1_=A1 #%.html", "index.html"]
    with pytest.raises(hj.InputError, match="overwrite"):
        hj.write_pages(model, "in", "in", pages="none")
    hj.write_pages(model, "in", "in", pages="none", overwrite=True)
    assert len(pd.read_csv("in/index.csv")) == 4
    (folder / "in" / "2_calm.html").write_text("<!doctype html> mine")
    with pytest.raises(hj.InputError, match="no page that hvdc_jax wrote"):
        hj.write_pages(model, "in", "in", overwrite=True)
    with pytest.raises(hj.InputError, match="Did you mean 'none'"):
        hj.write_pages(model, "in", "other", pages="non")


def test_the_command_prints_the_verdicts_beside_its_report(model, folder):
    model.save("model")
    done = run("diagnose", "--model=model", "in", "--report=out", "--pages=none", "--json", cwd=folder, status=1)
    first = json.loads(done.stdout.splitlines()[0])
    assert [event["kind"] for event in first["sequence"]] == ["fault", "status"]
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["index.csv", "index.html"]


def test_every_finding_has_its_clock_time_and_its_time_from_the_trigger(model, data):
    start = datetime.datetime(2026, 1, 1)
    plain = recording(data, 1, time=5 + np.arange(80) / data.sample_rate)
    dated = dataclasses.replace(plain, start=start, trigger=start + datetime.timedelta(milliseconds=20))
    told = model.diagnose(dated).findings[0].to_dict()
    assert (told["time"], told["clock"], told["from_trigger"]) == (5, "2026-01-01T00:00:00.000000", -0.02)
    assert "clock" not in model.diagnose(plain).findings[0].to_dict()


def test_an_interval_is_told_with_its_value():
    details = {"section": "C3", "position": 7.0591, "position_low": 6.8, "position_high": 7.3}
    told = sentences.phrase(hj.Finding("fault", 0, 1, "F118", details))
    assert told == "fault F118 (section C3, position 7.059, probably 6.8 to 7.3)"


def test_a_settled_fault_is_timed_where_it_began_and_not_where_it_was_judged(model, data):
    settled = dataclasses.replace(model, rule=dataclasses.replace(model.rule, settled=True))
    verdict = settled.diagnose(np.concatenate([data.signals[0]] * 3 + [data.signals[1]] * 5))
    assert verdict.start > 0.45 and verdict.findings[0].time == pytest.approx(0.24, abs=0.045)
