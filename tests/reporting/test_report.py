import copy
import re

import pytest

from swacal_ray.events import Stepped
from swacal_ray.reporting import progress
from swacal_ray.reporting.page import render_page
from swacal_ray.reporting.terminal import print_report
from swacal_ray.reporting.verdict import verdict
from swacal_ray.run.graph import Graph
from swacal_ray.stages.train import Trunk


@pytest.fixture
def report(finished):
    return copy.deepcopy(finished[1])


@pytest.mark.parametrize(
    ("interval", "words"),
    [((-0.03, -0.01), "beats"), ((-0.03, 0.01), "cannot be told apart from"), ((0.01, 0.03), "is worse than")],
)
def test_the_verdict_follows_the_interval_and_says_that_it_is_one_seeds(report, interval, words):
    report["selected"] = "swa"
    report["methods"]["swa"]["nll_difference"] = {"mean": sum(interval) / 2, "interval": interval}
    assert f"on this one seed its test NLL {words} that of sgd+temperature" in verdict(report)


def test_the_verdict_says_plainly_when_averaging_lost(report):
    report["selected"] = "sgd+temperature"
    report["methods"]["swa"]["cv_nll"], report["methods"]["ensemble_probs"]["cv_nll"] = 0.002, 0.001
    assert re.search("averaging lost on validation data.* its best method, swa, ", verdict(report))


@pytest.mark.slow
def test_the_page_needs_nothing_else_and_keeps_text_as_text(report):
    report["classes"][0] = report["name"] = report["notes"][:] = ["<script>alert(1)</script>"]
    page = render_page(report)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * 7
    assert all(f">{name}<" in page for name in report["methods"])


def test_the_terminal_shows_a_row_for_each_method_and_no_markup(report, capsys):
    print_report(report, {"Report": "[red]runs/:smile:/report.html"})
    output = capsys.readouterr().out
    for name, method in report["methods"].items():
        assert re.search(rf"{re.escape(name)} +{method['forward_passes']} +{method['test']['accuracy']:.1%}", output)
    assert report["verdict"] in output
    assert "[red]runs/:smile:/report.html" in output


def test_time_left_follows_from_the_rate_so_far(finished, capsys, monkeypatch):
    plan, clock = finished[0], [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.Display() as display:
        display.expect(Graph(plan).stages)
        for clock[0], step in [(0, 0), (100, 5), (130, 20)]:
            display(Stepped(Trunk(plan).key, step))
    assert capsys.readouterr().err.splitlines()[-1] == "Trunk: 40% · 0:01:00 left"  # 30 steps at 2 s


@pytest.mark.parametrize(
    ("waiting", "streamed", "advice"),
    [(0.02, True, "time.\n"), (0.4, True, "data.cache"), (0.4, False, "train.batch_size")],
)
def test_a_run_that_waited_for_data_names_what_to_change(report, capsys, waiting, streamed, advice):
    assert 0 < report["speed"]["waiting"] < 1 < report["speed"]["samples_per_second"]
    print_report(report | {"speed": {"samples_per_second": 1234.5, "waiting": waiting, "streamed": streamed}}, {})
    assert re.search(
        f"1,234 samples a second, and waited for data {waiting:.0%} of the .*{advice}", capsys.readouterr().out
    )
