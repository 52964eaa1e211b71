"""The HTML report in a real browser, which is offline and opens only files."""

import os

import pytest
from attrs import evolve

from rollcheck import api
from rollcheck.model.results import Result
from rollcheck.reports.comparison import compare
from rollcheck.reports.handover import address
from rollcheck.reports.publish import write_reports

PHONE, DESKTOP = 360, 1280


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=["--disable-background-networking"],
            chromium_sandbox=os.geteuid() != 0,
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report. It may load nothing else, and log no error."""
    pages, requests, complaints = [], [], []
    url = (tmp_path / "report.html").as_uri()

    def open_report(result, comparison=None, width=DESKTOP, **options):
        write_reports(result, tmp_path, tmp_path, comparison)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(url)
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert set(requests) == {url} and not complaints


def texts(page, selector):
    return [text.strip() for text in page.locator(f"{selector}:visible").all_inner_texts()]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_violation_is_explained_with_no_click_and_no_script(show, torn):
    page = show(torn, java_script_enabled=False)
    assert texts(page, "h1") == ["VIOLATED mutant:tail-not-terminated"]
    assert texts(page, "h3")[0].startswith("After a kill during a turn, history.sqlite stopped")
    [struck] = texts(page, ".struck")
    assert struck.startswith("a kill at its 1st write of an item_completed record, in rollout-")
    assert (
        next(text for text in texts(page, ".log .flawed") if "glued" in text).count('{"time') == 2
    )
    assert texts(page, ".log .position")[0].startswith("the database has read up to byte")
    heads = [text.split()[0] for text in texts(page, ".histories thead th")]
    assert heads == ["message", "live", "resumed", "log", "listing"]
    assert texts(page, ".wrong td")[-1] == "missing"
    assert f"rollcheck {torn.rollcheck_version} replay, {torn.started}" in texts(page, "header")[0]


def test_a_card_has_an_address_and_back_returns(show, crowded):
    page = show(evolve(crowded, violations=crowded.violations[:3]))
    start, card = page.url, page.locator(".card").nth(2)
    card.locator("h3").click()
    assert page.url == f"{start}#{address(crowded.violations[2])}"
    page.go_back()
    page.wait_for_selector(f"#{address(crowded.violations[2])}:not([open])")
    page.go_forward()
    page.wait_for_selector(f"#{address(crowded.violations[2])}[open]")


def test_the_scenario_its_image_and_an_account_can_be_saved(show, torn, tmp_path):
    (violation,) = torn.violations
    violation.scenario = "case.json"
    (tmp_path / "case.image.zip").write_bytes(b"PK\0\xff")
    page, saved = show(torn), {}
    for link in page.locator("a[download]").all():
        with page.expect_download() as download:
            link.click()
        saved[download.value.suggested_filename.partition(".")[2]] = download.value.path()
    assert saved["image.zip"].read_bytes() == b"PK\0\xff"
    assert saved["md"].read_text().startswith("# After a kill")
    assert api.replay(saved["json"], torn.target).violations[0].says == violation.says


def test_folded_rows_and_lines_can_be_shown(show, torn):
    page = show(torn)
    (violation,) = torn.violations
    lines = violation.evidence.log
    assert len(texts(page, ".matrix tbody tr")) == 1 + len(violation.also)
    for box in page.locator(".unfold:visible").all():
        box.check()
    assert len(texts(page, ".matrix tbody tr")) == len(torn.invariants)
    assert texts(page, ".log td code")[: len(lines)] == [line.text for line in lines]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(show, torn, scheme):
    page = show(torn, width=PHONE, color_scheme=scheme)
    assert fits(page) and page.locator(".struck").bounding_box()["y"] < 1600
    cell = page.locator(".matrix .violated").first.bounding_box()
    assert cell["x"] + cell["width"] < PHONE
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (scheme == "light")


def test_200_violations_can_be_filtered_and_reached_from_the_matrix(show, crowded):
    crowded.violations[-1].faults = ["race"]
    page = show(crowded)
    assert page.locator(".card").count() == 200 and page.locator(".card[open]").count() == 1
    page.get_by_label("Filter").fill("ORDINALS-rise case-17.")
    assert len(texts(page, ".card")) == 1 and texts(page, "output") == ["1 of 200"]
    page.locator(".matrix a[title^=race]").first.click()
    last = f"#{address(crowded.violations[-1])}"
    assert "case-199." in page.locator(f"{last}[open] > summary").inner_text()
    assert 0 <= round(page.locator(last).bounding_box()["y"]) < 800
    page.get_by_label("Filter").fill("race")
    assert texts(page, "output") == ["1 of 200"]


def test_a_campaign_with_known_failures_and_a_comparison(show, torn, sound):
    campaign = evolve(sound, seconds=100, progress=[(10, 50), (40, 200), (90, 200)])
    campaign.unreached, campaign.known = ["cancel db.commit"], torn.violations
    page = show(campaign, compare(torn, campaign))
    assert texts(page, ".verdict") == ["HELD"]
    assert "200 behaviours; the last new one came at 40 s of 100 s" in texts(page, "#campaign")[0]
    assert page.locator("polyline").get_attribute("points").split()[1:3] == [
        "10.0,75.0",
        "40.0,0.0",
    ]
    assert "cancel db.commit" in texts(page, "#coverage .mark")
    assert "1 unchanged" in texts(page, "#comparison .badge")
    page.locator(".matrix .known a").first.click()
    assert page.locator(".accepted[open] h3").inner_text() == torn.violations[0].says


def test_a_run_that_failed_early_is_inconclusive(show):
    page = show(Result("check", "codex", errors=["the run ended early: interrupted"]))
    assert texts(page, ".verdict") == ["INCONCLUSIVE"]
    assert texts(page, "#errors li") == ["the run ended early: interrupted"]


def test_hostile_text_stays_text(show, hostile):
    page = show(hostile, compare(Result("check", hostile.target), hostile), width=PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 1 and page.locator("img, [onerror]").count() == 0
    for text in (page.title(), *(texts(page, each)[0] for each in ("h1", ".observed", "pre"))):
        assert "<script>window.ran=1</script>" in text and r"\x1b[2J" in text and "{{7*7}}" in text
    assert not {"\x1b", "\x00", "\x9b", "\u202e"} & set(page.content())
    assert fits(page)
