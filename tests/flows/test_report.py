import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from rtw_tasks.report.summary import Summary
from rtw_tasks.store.runs import RunRecord
from rtw_tasks.store.store import Store

HOSTILE = "<img src=x onerror=alert(1)> & $x^$ {{7}}"
# Clips with these stay in users' cache folders.
CLASSES_OF_THE_FIRST_DEMO = [
    *("Approaching something", "Receding from something", "Covering something", "Uncovering something"),
    *("Pushing something in", "Pulling something out", "Joining two things", "Parting two things"),
]


def test_the_page_in_a_browser(evaluate, folders, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    for split in ("train", "test"):
        (folders / split / "cover").rename(folders / split / HOSTILE)
    (folders / "train/far/<b>bad.mp4").touch()
    (folders / "train/near/1.webm").rename(folders / "test/far/misfiled.webm")
    draws = ["episodes={count: 2, ways: 2, shots: 1}", "splits={count: 1, shots: 1}"]
    for _ in range(2):
        run_id = evaluate(folders, tmp_path / "store", "max_failed_fraction=0.1", "tag=<i>mine", *draws)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(viewport={"width": 390, "height": 900}), []
        for event in ("request", "console", "dialog"):
            page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
        page.goto(url := (tmp_path / f"store/reports/{run_id}.html").as_uri())
        assert [event for event in events if not str(event).startswith("data:")] == [url]
        for section in ("fractions", "history", "patterns", "training"):
            assert page.locator(f"#{section} svg").first.is_visible()
        for section in ("table-2-top1", "table-1", "change", "confused", "paired", "wrong", "episodes", "splits"):
            assert page.locator(f"#{section} td").first.is_visible()
        assert HOSTILE in page.locator("#classes .text").all_inner_texts()
        assert "train/far/<b>bad.mp4" in page.inner_text("#failures")
        assert page.inner_text("h1").endswith("<i>mine")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [16 * 128] * 4
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        browser.close()


def test_the_papers_figures_stand_beside_ours_on_ssv2_only(evaluate, drawn, tmp_path):
    run_id = evaluate(drawn, tmp_path, "methods=rtw,mean_pool")
    store = Store.open(tmp_path)
    record = RunRecord.load(store, run_id)
    assert Summary(store, record).accuracy("top1").header == ["Method", "Full data", "1/2 data"]
    record.classes = list(map(str, range(174)))
    rows = Summary(store, record).accuracy("top1").rows
    ours = pd.read_parquet(tmp_path / "results").query("method == 'rtw' and videos_per_subspace == 2")["top1"]
    assert rows[1] == ["rtw r_c=2", *(f"{value:.2f}" for value in ours), "51.18", "48.90", "47.30"]
    assert rows[2][3:] == ["", "", ""]


def test_the_report_says_that_the_demos_clips_are_drawn(evaluate, drawn, tmp_path):
    run_id = evaluate(drawn, tmp_path, "methods=mean_pool")
    page = (tmp_path / f"reports/{run_id}.html").read_text()
    assert "(drawn shapes, not real video, 8 classes)" in page
    assert "SSv2" not in page
    store = Store.open(tmp_path)
    record = RunRecord.load(store, run_id)
    assert record.classes == CLASSES_OF_THE_FIRST_DEMO
    record.classes = ["Uncovering something"]  # A real class of SSv2.
    assert Summary(store, record).kind_of_data == "SSv2"
