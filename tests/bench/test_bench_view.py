"""`liangyi bench view`. The tests that need Chromium run with --all."""

import contextlib
import http.client
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from liangyi.bench.view import dataset, server

TIMES = {("f32", "16KB"): 0.25, ("f32", "4MB"): 2.0, ("f64", "16KB"): None, ("f64", "4MB"): 4.0}
MARKUP = "</script><img src=x onerror='window.obeyed=1'>$$x$$"


@contextlib.contextmanager
def serving(*words):
    command = [sys.executable, "-m", "liangyi", "bench", "view", "--port=0", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.send_signal(signal.SIGTERM)


def get(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    connection.request("GET", path, headers=headers)
    reply = connection.getresponse()
    return reply.status, reply.getheader("Location") or reply.read().decode()


def test_runs_archs_and_peers_become_series(bench, write_results):
    old = write_results("old/results", {("f32", "64MB"): 1, ("f32", "16KB"): None})
    new = write_results("new/results", {("f32", "4MB"): 1, ("f32", "64MB"): 1}, arch="x64")
    write_results("new/results/peers/taichi", {("f32", "4MB"): 3}, arch="x64")
    bench("merge", "-f", old, "-o", ".")
    data = dataset.gather([Path("results.json"), new])
    assert data.series == ["results.json cuda", "results x64", "results taichi x64"]
    assert dataset.gather([old, new]).series[:2] == ["old/results cuda", "new/results x64"]
    assert data.plans["saxpy"].dimensions["dsize"] == ["4MB", "64MB", "16KB"]
    assert [case["result"] for case in data.plans["saxpy"].cases if case["series"] == 2] == [3, 6]


def test_the_server(write_results):
    folder = write_results("results", TIMES)
    with serving("--folder", folder) as url:
        assert url.startswith("http://localhost:") and url.endswith("/visualization")
        assert get(url, "/") == (302, "/visualization")
        assert get(url, "/_info.json")[0] == 404
        status, page = get(url, "/visualization", Host="another-computer:5006")
        assert status == 200 and "results cuda" in page
        (folder / "_info.json").unlink()
        assert get(url, "/visualization") == (500, f"{folder}/_info.json is missing")


def test_it_listens_on_loopback_and_says_when_the_port_is_taken(bench, write_results):
    write_results("results", TIMES)
    with server.listen("localhost", 0, str) as first:
        address, port = first.server_address[:2]
        assert address in ("127.0.0.1", "::1")
        assert "Address already in use" in bench("view", "--port", port).err
    assert "--port must be" in bench("view", "--port", 70000).err


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Tab:
    def __init__(self, browser, url):
        self.page = browser.new_page()
        self.page.set_default_timeout(60_000)
        self.errors, self.connections = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("websocket", lambda socket: self.connections.append(socket.url))
        self.page.on("request", lambda request: self.connections.append(request.url))
        self.page.goto(url)

    def shows(self, column, values):
        assert self.errors == []
        points = "window.Bokeh?.documents[0]?.get_model_by_name('points')"
        test = f"(want) => `${{{points}?.data.{column}}}` == `${{want}}`"
        self.page.wait_for_function(test, arg=values)

    def choose(self, title, option):
        group = self.page.locator(".bk-input-group:visible", has_text=title)
        group.locator("select").select_option(option)

    def fetched(self):
        return [url for url in self.connections if not url.startswith(("data:", "blob:"))]


@pytest.mark.interop
def test_the_served_page_answers_its_controls(browser, write_results):
    folder = write_results("results", TIMES)
    write_results("results/peers/taichi", {("f32", "4MB"): 8.0})
    other = write_results("other", {("i32", "4MB"): 5.0}, plan="fill", gb_per_s=7)
    with serving("--folder", folder, other, "--host", "127.0.0.1") as url:
        tab = Tab(browser, url)
    tab.shows("y", [0.25, 2, 8])
    tab.shows("label", ["results cuda", "results cuda", "results taichi cuda"])
    tab.choose("Metric", "end2end_time_ms")
    tab.shows("y", [0.5, 4, 16])
    tab.page.get_by_label("results taichi cuda").uncheck()
    tab.shows("y", [0.5, 4])
    tab.page.get_by_label("f64").check()
    tab.shows("label", ["results cuda f32", "results cuda f32", "results cuda f64"])
    tab.choose("Along the axis", "dtype")
    tab.shows("tag", ["f32"])
    tab.choose("Show", "GB/s")
    tab.page.get_by_text("These cases have no figure for GB/s").wait_for()
    tab.choose("Plan", "fill")
    tab.shows("y", [7])
    assert tab.errors == [] and tab.fetched() == [url]


@pytest.mark.interop
def test_the_written_page_stands_alone_and_text_stays_text(browser, bench, write_results):
    folder = write_results("<img src=x onerror=obeyed=1>", {(MARKUP, MARKUP + "2"): 1.0})
    (folder / "_info.json").write_text((folder / "_info.json").read_text().replace("2024", "<i>"))
    assert bench("view", "--folder", folder, "--html", "page.html").status == 0
    url = Path("page.html").resolve().as_uri()
    tab = Tab(browser, url)
    tab.shows("tag", [MARKUP + "2"])
    tab.page.locator(".slick-cell", has_text=MARKUP).wait_for()
    tab.page.locator("label:visible", has_text=MARKUP).wait_for()
    assert tab.page.locator("img, i").count() == 0
    assert tab.page.evaluate("window.obeyed") is None
    assert tab.errors == [] and tab.fetched() == [url]
