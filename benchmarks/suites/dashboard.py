"""How long the dashboard makes one wait, in Chromium, with the server warm.

Each round opens a run that the server has not read before, and the clock stops when the page shows it.
"""

import operator
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page

from benchmarks.harness import expect, table
from tests.support.browser import chromium, dashboard
from wavetrail import Graph

RUNS = 10_000

# Resolves with the seconds from a key press until the frame after it has been painted.
MOVE = """() => new Promise((resolve) => {
  const began = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp", bubbles: true }));
  requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - began) / 1000)));
})"""


def chat(steps: int) -> Graph:
    return (
        Graph("chat", reducers={"messages": operator.add})
        .add_node("ask", lambda s: {"messages": [f"Question {s['turn']}"]})
        .add_node("answer", lambda s: {"messages": [f"Answer {s['turn']}"], "turn": s["turn"] + 1})
        .add_edge("ask", "answer")
        .add_edge("answer", "ask", cond=lambda s: s["turn"] < steps // 2)
        .set_loop("ask", max_laps=steps)
    )


def lattice(nodes: int, width: int = 6) -> Graph:
    graph = Graph("lattice")
    for at in range(nodes):
        graph.add_node(f"n{at}", lambda s, at=at: {f"f{at}": at})  # type: ignore[misc]
    for at in range(width, nodes):
        row = at - at % width - width
        graph.add_edge(f"n{at - width}", f"n{at}").add_edge(f"n{row + (at + 1) % width}", f"n{at}")
    return graph


@contextmanager
def warm(browser: Browser, store: Path) -> Iterator[tuple[Page, str]]:
    """A tab and a server that have shown one small run."""
    small = chat(4).run({"messages": [], "turn": 0}, store="off").save(store / "small.json")
    with dashboard(store) as served, closing(browser.new_page(viewport={"width": 1366, "height": 768})) as page:
        page.goto(f"{served.url}?file={small}")
        page.locator(".step h2").wait_for()
        yield page, served.url


def until(page: Page, url: str, *selectors: str) -> float:
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(url, wait_until="commit")
    for selector in selectors:
        page.locator(selector).first.wait_for(timeout=120_000)
    return time.perf_counter() - began


def opening(browser: Browser, store: Path, graph: Graph, steps: int, rounds: int) -> list[str]:
    ids = [graph.run({"messages": [], "turn": 0}, store=store / "aside").id for _ in range(rounds)]
    opens, moves = [], []
    with warm(browser, store) as (page, url):
        for run_id in ids:
            opens.append(until(page, f"{url}?file={store}/aside/runs/{run_id}.json", ".step h2", ".node"))
            expect("size", f"{steps:,} steps" in page.locator(".head-facts").inner_text(), True)
            before = page.locator(".step").inner_text()
            moves.append(max(page.evaluate(MOVE) for _ in range(5)))
            expect("move", page.locator(".step").inner_text() != before, True)
    return [f"{min(opens):.2f} s", f"{min(moves) * 1000:.0f} ms"]


def listing(browser: Browser, store: Path, rounds: int) -> list[str]:
    graph, lists, checks = chat(6), [], []
    for _ in range(RUNS):
        graph.run({"messages": [], "turn": 0}, store=store / "aside")
    for _ in range(rounds):  # A new server each round, which knows none of the runs.
        with warm(browser, store) as (page, url):
            page.goto("about:blank")
            (store / "aside/runs").rename(store / "runs")
            lists.append(until(page, url, f".library-total:text-is('{RUNS:,}')", ".run"))
            began = time.perf_counter()
            page.locator(".library-note:empty").wait_for(state="attached", timeout=300_000)
            checks.append(lists[-1] + time.perf_counter() - began)
            expect("runs that need a look", page.locator(".look").text_content(), "0 need a look")
        (store / "runs").rename(store / "aside/runs")
    return [f"{min(lists):.2f} s", f"{min(checks):.1f} s"]


def main(rounds: int) -> Iterator[str]:
    cases = [
        ("2,000 steps", chat(2000), 2000),
        ("20,000 steps", chat(20_000), 20_000),
        ("300 nodes", lattice(300), 300),
    ]
    with chromium() as browser, tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as folder:
        yield f"Chromium {browser.version}."
        rows = [[title, *opening(browser, Path(folder, title), graph, size, rounds)] for title, graph, size in cases]
        yield table(["Run", "Open", "Move one step, worst of 5"], rows)
        row = [f"{RUNS:,} runs", *listing(browser, Path(folder, "many"), rounds)]
        yield table(["Store", "List up", "All findings known"], [row])
