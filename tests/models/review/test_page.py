"""The review page in Chromium, beside a real service."""

import shutil

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("playwright")

from playwright.sync_api import expect, sync_playwright

from edge_decide_bridge import SocketClient
from operating import until
from reviewing import machine_at_work, review
from scenes import SCREWS, album, plate
from support import run_json, service

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=60_000)


@pytest.fixture
def page(tool):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=tool("chromium"), args=[*QUIET, LOOPBACK_ONLY]
        )
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(r),
        )
        yield page
        assert not faults


def shown_id(page):
    return page.locator("[data-id]").get_attribute("data-id")


def label_by_keyboard(page, answer):
    """By its number, or else as a new option."""
    before = shown_id(page)
    names = page.locator("#options .bar span:first-child").all_inner_texts()
    if answer in names:
        page.keyboard.press(str(names.index(answer) + 1))
    else:
        page.keyboard.type(f"n{answer}\n")
    expect(page.locator(f"[data-id='{before}']")).to_have_count(0)
    return before


@pytest.mark.parametrize("kind", ["text", "readings", "pictures"])
def test_from_labelling_to_rollback(kind, page, short_path):
    with machine_at_work(kind, short_path) as site:
        flags = *site.flags, "--out", short_path / "candidate"
        with review(*flags) as process:
            page.goto(f"{process.address}#label")
            seen = {"text": ".situation", "readings": "svg path", "pictures": "#item img"}[kind]
            expect(page.locator(seen).first).to_be_visible()
            wrong = next(x for x in site.machine.labels if x != site.truth(shown_id(page)))
            first = label_by_keyboard(page, wrong)
            page.keyboard.press("u")
            expect(page.locator(f"[data-id='{first}']")).to_be_visible()
            label_by_keyboard(page, site.truth(first))
            process.kill()
        [kept] = run_json("review", "labels", *site.flags)["labels"]
        assert (kept["id"], kept["answer"]) == (first, site.truth(first))

        with review(*flags) as process:
            page.goto(f"{process.address}#label")
            expect(page.locator("#latest .row")).to_contain_text(site.truth(first))
            while page.locator("[data-id]").count():
                label_by_keyboard(page, site.truth(shown_id(page)))
            expect(page.get_by_text("Nothing waits")).to_be_visible()

            page.get_by_role("link", name="Retrain").click()
            page.get_by_role("button", name="Retrain").click()
            expect(page.get_by_text("Right when answering")).to_be_visible()
            page.get_by_role("button", name="Install the new").click()
            expect(page.get_by_text("It now serves")).to_be_visible()
            second, new = site.served, site.machine.labels[2]
            assert new in site.ask(new, np.random.default_rng(1)).probabilities

            # The first model lacks the new option, so to install it again is a step back.
            shutil.copytree(short_path / "candidate", short_path / "better")
            shutil.copytree(short_path / "first", short_path / "candidate", dirs_exist_ok=True)
            page.get_by_role("button", name="Roll back").click()
            expect(page.get_by_text("Rolled back to")).to_be_visible()
            assert site.served == site.first != second

            run_json(
                "model",
                "install",
                short_path / "better",
                "--folder",
                short_path / "model",
                *site.flags,
            )
            page.get_by_role("button", name="Install the new").click()
            expect(page.get_by_role("alert").filter(has_text="Refused")).to_contain_text(new)
            assert site.served == second


def test_users_text_stays_text_and_a_request_can_be_tried(page, short_path):
    markup = "<img src=x onerror=alert(1)><b id=made>oil is low"
    with machine_at_work("text", short_path) as site, review(*site.flags) as process:
        site.client.decide(markup, [markup, "refill the oil"])
        page.goto(process.address)
        expect(page.locator("#decisions .row").first).to_contain_text(markup)
        page.get_by_label("Situation").fill("the belt is a little slack")
        page.get_by_role("button", name="Ask and explain").click()
        expect(page.locator("#tried table")).to_contain_text("belt")
        assert not page.locator("#made, img").count()


def test_a_part_is_shown_with_where_it_differs(page, short_path):
    rng, model = np.random.default_rng(0), short_path / "model"
    album(short_path, {"good": [plate(rng) for _ in range(10)]})
    run_json("train", short_path / "good", "--normal", "--picture-size", "128x96", "--out", model)
    (config := short_path / "config").write_text('version = 1\n[journal]\npath = "journal"')
    socket = "--socket", short_path / "s"
    with service("--config", config, "--model", model, *socket), SocketClient(socket[1]) as client:
        assert client.decide(frames=plate(rng, without=SCREWS[0])).best == "abnormal"
        until(lambda: not client.status().journal.waiting)
        with review(*socket) as process:
            page.goto(f"{process.address}#label")
            expect(page.get_by_alt_text("Where it differs")).to_have_js_property("complete", True)
            assert page.get_by_alt_text("Where it differs").evaluate("x => x.naturalWidth") > 0
