"""Pages in a real Chromium, driven through its debugging pipe."""

import itertools
import json
import os
import shutil
import subprocess

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
]
MEASURE = """({
    overflow: document.documentElement.scrollWidth > document.documentElement.clientWidth,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    scripts: document.scripts.length,
})"""
SOUND = {"overflow": False, "broken": 0, "scripts": 0, "complaints": 0, "requests": 0}


class Browser:
    def __init__(self, process):
        self.process, self.ids, self.events, self.session = process, itertools.count(1), [], {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in "Page", "Network", "Log", "Runtime":
            self.call(f"{domain}.enable")

    def read(self):
        letters = iter(lambda: self.process.stdout.read(1) or pytest.fail("Chromium quit"), b"\0")
        self.events.append(json.loads(b"".join(letters)))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        return next(m for m in iter(self.read, None) if m.get("id") == request["id"])["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def inspect(self, page, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.read()
        found = self.call("Runtime.evaluate", expression=MEASURE, returnByValue=True)
        urls = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        complaints = self.seen("Log.entryAdded", "Network.loadingFailed", "Runtime.exceptionThrown")
        return found["result"]["value"] | {
            "complaints": len(complaints),
            "requests": sum(not url.startswith(("data:", page.as_uri())) for url in urls),
        }


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    own = [f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    own += ["--no-sandbox"] * (os.geteuid() == 0)
    # It reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *FLAGS, *own]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


def test_a_page_loads_cleanly_on_a_desktop_and_a_phone(browser, any_report):
    for width in 1280, 360:
        assert browser.inspect(any_report / "report.html", width) == SOUND


def test_a_broken_page_would_be_noticed(browser, tmp_path):
    page = tmp_path / "broken.html"
    page.write_text('<img src="gone.png"><p style="width: 900px">wide<script>oops()</script>')
    assert all(browser.inspect(page, 360).values())
