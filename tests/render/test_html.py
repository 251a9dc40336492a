"""The HTML report, in headless Chromium."""

import json
import os
import select
import shutil
import subprocess
import time

import pytest
import rendering
from rendering import CRASH, DEADLOCK, LOGS, PROGRAMS, RANKS, run, word, write

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900 --remote-debugging-pipe"
)
PATIENCE = 120


class Browser:
    """Speaks the DevTools protocol over pipes, which needs no driver and no port."""

    def __init__(self, program, profile):
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * is_root]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command + flags, stdin=pipe, stdout=pipe, bufsize=0)
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self.read()):
            self.events.append(message)
        return message["result"]

    def read(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            chunk = self.process.stdout.read(1 << 16)
            assert chunk, "Chromium has exited"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.value(expression):
            assert time.monotonic() < deadline, expression
            time.sleep(0.05)

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        self.wait_for(f"location.href == {path.as_uri()!r} && document.readyState == 'complete'")

    def visible(self, selector):
        """The text of each element that can be seen."""
        return self.value(
            f"[...document.querySelectorAll({selector!r})].filter(it => it.checkVisibility())"
            ".map(it => it.textContent.replace(/\\s+/g, ' ').trim())"
        )

    def click(self, selector):
        element = f"document.querySelector({selector!r})"
        self.value(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.value(f"{element}.getBoundingClientRect().toJSON()")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def filter(self, text):
        self.value("matches.textContent = 'pending'; filter.focus(); filter.select()")
        self.call("Input.insertText", text=text)
        self.wait_for("matches.textContent != 'pending'")

    def happened(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def close(self):
        # Chromium exits when its pipe closes.
        self.process.stdin.close()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def page(browser, tmp_path):
    """Opens a report. It must load nothing else, and break neither its script nor its policy."""
    path = tmp_path / "report.html"

    def open_report(*arguments):
        run(*arguments, "--report", f"html:{path}")
        browser.open(path)
        return browser

    yield open_report
    requests = [event["request"]["url"] for event in browser.happened("Network.requestWillBeSent")]
    assert requests == [path.as_uri()]
    assert browser.happened("Log.entryAdded") + browser.happened("Runtime.exceptionThrown") == []


def thread_dump(folder, count, task):
    text = "".join(
        f'\nThread {n} (Thread 0x7f00{n:08x} (LWP {5000 + n}) "worker"):\n'
        + "".join(
            f"#{at}  0x0000555555555171 in app::{name} () at app.cc:7\n"
            for at, name in enumerate([*task(n), "serve", "start"])
        )
        for n in range(count, 0, -1)
    )
    return write(folder / "threads.log", text)


def test_a_fold_opens_on_a_click(page):
    opened = page(DEADLOCK)
    assert opened.visible(".stack .fold > div") == []
    opened.click(".stack .fold > summary")
    frames = opened.visible(".stack .fold > div")
    assert len(frames) == 7 and "futex_wait" in frames[0]


def test_the_filter_finds_a_folded_frame_and_hides_the_rest(page):
    opened = page(CRASH, DEADLOCK)
    before = opened.visible(".row")
    assert len(opened.visible(".failure")) == 2 and not any("futex_wait" in row for row in before)
    opened.filter("FUTEX_wait")
    [failure] = opened.visible(".failure")
    assert "lock-cycle" in failure
    assert opened.visible(".match") and all("futex_wait" in row for row in opened.visible(".match"))
    opened.filter("bindTextures")
    assert [heading[:8] for heading in opened.visible(".stack h3")] == ["Thread 2"]
    opened.filter("no such thing")
    assert opened.visible(".failure") == [] and opened.visible("#matches") == ["0 matches"]
    opened.filter(" ")
    assert opened.visible(".row") == before


def test_the_wait_graph_has_the_cycle_and_its_victim(page):
    opened = page(DEADLOCK)
    assert sorted(name[:8] for name in opened.visible(".involved .first")) == [
        "thread 2",
        "thread 3",
    ]
    assert sorted(opened.visible(".wanted .first")) == ["mutex scene_mutex", "mutex texture_mutex"]
    assert opened.visible(".thread:not(.involved) .second") == ["pickObject"]
    assert len(opened.visible(".edge.cycle")) == 4 and opened.visible(".inferred") == []


def test_workers_that_wait_alike_share_a_box(page):
    opened = page(LOGS / "hangs" / "pool_nested_futures.debug.log")
    assert opened.visible(".involved .first") == ["threads 2-4"]


def test_a_guessed_holder_is_dashed(page):
    assert page(LOGS / "hangs" / "cycle_transfer.debug.log").visible(".edge.inferred")


def test_the_source_is_marked_and_highlighted_in_light_and_dark(page):
    opened = page(CRASH, "--source", PROGRAMS / "crashes")
    assert opened.visible(".source .culprit") == [
        ">9 int discount() const { return loyaltyYears_ * 2; }"
    ]
    assert "return" in opened.visible(".source .culprit span")
    colours = set()
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        opened.call("Emulation.setEmulatedMedia", features=features)
        colours.add(opened.value("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_threads_merge_into_one_tree_with_the_rare_first(page, tmp_path):
    opened = page(thread_dump(tmp_path, 2000, lambda n: ["compact" if n == 7 else "crunch"]))
    names = opened.visible(".threads summary strong")
    assert names == ["threads 1-2000", "thread 7", "threads 1-6, 8-2000"]
    assert opened.visible(".threads .row code") == [
        "app::start",
        "app::serve",
        "app::compact",
        "app::crunch",
    ]
    assert (tmp_path / "report.html").stat().st_size < 50_000


def test_ranks_merge_into_one_tree(page):
    opened = page(RANKS)
    assert opened.visible(".ranks summary strong") == ["ranks 0-2", "rank 1", "ranks 0, 2"]
    assert "truncated record" in opened.visible(".failure[open] h2")[0]
    assert any("ranks 0, 2" in seen and "2 times" in seen for seen in opened.visible(".seen"))


def test_log_text_stays_text(page, tmp_path):
    opened = page(rendering.markup_log(tmp_path), "--full")
    assert "<script>alert(1)</script> <img src=x> </details>" in opened.visible("h2")[0]
    assert "<b>run</b>" in opened.visible(".culprit code")
    assert opened.value("document.querySelectorAll('script, img, a, u').length") == 1
    rendering.assert_inert((tmp_path / "report.html").read_text(encoding="utf-8"))


def test_a_known_failure_and_a_note_are_shown(page, tmp_path):
    log = rendering.cut_log(tmp_path)
    opened = page(log, "--known", rendering.known_file(tmp_path, CRASH))
    assert opened.visible(".failure > summary .badge") == ["known"]
    assert opened.visible("p.warning") == [f"Note {rendering.note_of(log)}"]


def test_a_clean_log(page, tmp_path):
    assert "No trace found" in page(rendering.clean_log(tmp_path)).visible("h2")[0]


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_no_argument_values(tmp_path, options):
    text = run(rendering.secret_log(tmp_path), "--format", "html", *options)
    assert "__libc_start_main" in text and rendering.SECRET not in text


def test_a_runaway_recursion_makes_a_small_page(tmp_path):
    text = run(rendering.deep_log(tmp_path, 200_000), "--format", "html")
    assert "<b>199999</b>" in text and len(text) < 100_000


@pytest.mark.parametrize(
    "task", [lambda n: [word(n + at) for at in range(20)], lambda n: ["leaf"] + ["walk"] * (n % 90)]
)
def test_threads_that_differ_make_a_bounded_page(tmp_path, task):
    assert len(run(thread_dump(tmp_path, 2000, task), "--format", "html")) < 2_000_000


def test_every_fixture_can_be_drawn():
    assert run(LOGS, "--format", "html", "--full").count('<svg class="graph"') > 15
