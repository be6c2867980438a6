import uuid

import pytest

from rtw_tasks.pipeline.progress import Pace, Progress


@pytest.mark.parametrize("workers", [1, 4, 8])
def test_every_estimate_is_right_after_a_slow_start(workers):
    """Each worker loads for 40 s, and then all finish a task of 4 videos every 10 s, one just after another."""
    pace, estimates = Pace(total=6 * workers * 4, workers=workers, start=0), []
    for round_number in range(1, 7):
        for worker in range(workers):
            pace.add(4, now=40 + 10 * round_number + worker / 100)
            estimates.append(pace.estimate())
    rate = {1: "2.5 s each", 4: "1.6 a second", 8: "3.2 a second"}[workers]
    assert estimates[workers - 1 :: workers] == ["", *(f"{rate}, 00:{left}0 left" for left in (4, 3, 2, 1, 0))]
    assert {estimate.partition(",")[0] for estimate in estimates} == {"", rate}


def test_the_estimate_follows_a_cluster_that_is_larger_than_expected_and_grows():
    pace, estimates = Pace(total=1000, workers=1, start=0), []
    for round_number, workers in enumerate([8] * 4 + [32] * 13, 1):
        for worker in range(workers):
            pace.add(1, now=10 * round_number + worker / 1000)
        estimates.append(pace.estimate().partition(",")[0])
    assert (estimates[0], estimates[3], estimates[-1]) == ("", "1.2 s each", "3.2 a second")


def test_a_line_in_a_log(monkeypatch, capsys):
    clock = iter([0, 50, 62.5])
    monkeypatch.setattr("rtw_tasks.pipeline.progress.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with Progress().track("extract", 20, "videos") as advance:
        advance(5)
        advance(5)
    assert capsys.readouterr().err.splitlines() == [
        "extract: 25%, 5 of 20 videos",
        "extract: 50%, 10 of 20 videos, 2.5 s each, 00:25 left",
    ]


def test_an_update_that_prefect_refuses_does_not_end_the_run(servers, capsys):
    from prefect import flow

    from rtw_flows.artifacts import PrefectProgress

    @flow
    def work():
        progress = PrefectProgress()
        progress._bars["extract"] = uuid.uuid4()  # As if someone had deleted the bar in the UI.
        progress.update("extract", 0.5, "half way")
        progress.finish("extract")
        return "done"

    assert work() == "done"
    assert capsys.readouterr().err.count("Prefect did not take a progress update") == 2
