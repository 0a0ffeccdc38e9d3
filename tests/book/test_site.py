"""The built site, read in a real browser that can reach nothing but the site."""

import csv
import io
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import expect

from poda_nb import report
from poda_nb.tools.book import execute
from poda_nb.tools.book.chapters import find_chapter
from poda_nb.tools.book.site import build_site, read_config, repository

PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1366, "height": 800}

FAULTS = r"""() => {
  const article = document.querySelector("article.bd-article");
  const all = (selector) => [...article.querySelectorAll(selector)];
  const prose = article.cloneNode(true);
  prose.querySelectorAll("pre, code, .katex, script").forEach((part) => part.remove());
  const edge = article.getBoundingClientRect().right + 2;
  const sticksOut = (part) => part.getBoundingClientRect().right > edge;
  const isClipped = (formula) => {
    const first = formula.querySelector(".katex-html .base") ?? formula;
    const left = first.getBoundingClientRect().left;
    return sticksOut(formula) || left < article.getBoundingClientRect().left - 2;
  };
  const markup = prose.textContent.match(/\{[a-z:-]+\}|`|\$|\*\*|\]\(|<\w+ |\bnan\b/g) || [];
  const isCaptioned = (image) =>
    image.closest("figure")?.querySelector("figcaption") ||
    image.nextElementSibling?.querySelector(".figure-caption");
  const named = (fault, parts) => parts.map((part) => `${fault}: ${part.outerHTML.slice(0, 160)}`);
  return [
    ...named("not typeset", all(".math").filter((part) => !part.querySelector(".katex"))),
    ...named("maths error", all(".katex-error")),
    ...named("not loaded", all("img").filter((image) => !image.naturalWidth)),
    ...named("no alt text", all("img").filter((image) => !/^\w+ .+ /.test(image.alt))),
    ...named("no caption", all("img").filter((image) => !isCaptioned(image))),
    ...named("debris", all(".stderr, .traceback, .problematic")),
    ...named("too wide", all("table").filter(sticksOut)),
    ...named("clipped", all(".katex-display").filter(isClipped)),
    ...markup.map((text) => `markup: ${text}`),
    ...(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []),
  ];
}"""


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One chapter arrives during the build, as the quickstart does in `make book`."""
    late = {"pin": find_chapter("pin").committed}
    return build_site(late, tmp_path_factory.mktemp("site")).parent


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(browser, address):
    complaints = []

    def note_if_foreign(request):
        if not request.url.startswith(address):
            complaints.append(f"asked the network for {request.url}")

    tab = browser.new_page(base_url=address, viewport=DESKTOP)
    tab.on("request", note_if_foreign)
    tab.on("pageerror", lambda error: complaints.append(f"{tab.url}: {error}"))
    tab.on("console", lambda m: m.type == "error" and complaints.append(f"{tab.url}: {m.text}"))
    yield tab
    assert complaints == []


def test_no_solution_to_an_assignment_is_published(site):
    published = [path for path in site.rglob("*") if path.suffix in (".html", ".ipynb", ".py")]
    assert len(published) > 100
    assert not [path for path in published if b"BEGIN SOLUTION" in path.read_bytes()]


def test_every_page_is_sound_on_a_desktop_and_a_phone_and_its_links_lead_somewhere(
    site, address, page
):
    names = [path.relative_to(site).as_posix() for path in site.glob("[bn]*/**/*.html")]
    assert len(names) > 50
    faults, anchors, links, formulas = {}, {}, {}, 0
    for name in names:
        page.goto(name)
        page.evaluate("document.querySelectorAll('article details').forEach(d => d.open = true)")
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            if found := page.evaluate(FAULTS):
                faults[name, size["width"]] = found
        formulas += page.locator(".katex").count()
        anchors[name] = page.eval_on_selector_all("[id]", "parts => parts.map(p => p.id)")
        links |= dict.fromkeys(
            page.eval_on_selector_all("a[href]", "a => a.map(a => a.href)"), name
        )
    assert faults == {}
    assert formulas > 100

    def is_broken(link):
        file, anchor = map(unquote, urldefrag(link.removeprefix(address)))
        return not (site / file).is_file() or (anchor and anchor not in anchors[file])

    assert {
        link: links[link] for link in links if link.startswith(address) and is_broken(link)
    } == {}


def test_search_finds_a_chapter_and_the_front_page_opens(page):
    page.goto("index.html")
    page.wait_for_url("book/index.html")
    expect(page.locator("article h1")).to_contain_text("re-run")
    page.keyboard.press("Control+k")
    expect(page.locator("input[type=search]:focus")).to_be_visible()
    page.keyboard.type("saliency")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="Building the warp").first.click()
    expect(page.locator("article h1")).to_contain_text("Building the warp")
    page.wait_for_function(
        "[...document.fonts].some(f => /KaTeX/.test(f.family) && f.status == 'loaded')"
    )


@pytest.mark.parametrize(
    ("words", "chapters"),
    [("Table 5", ["ablation_layers", "warp_results"]), ("initialisation", ["ablation_init"])],
)
def test_searching_for_a_table_or_its_subject_finds_its_chapter_first(page, words, chapters):
    page.goto(f"search.html?q={words}")
    expect(page.locator(".search-summary")).to_contain_text("finished")
    links = page.eval_on_selector_all("#search-results li > a", "a => a.map(a => a.pathname)")
    assert sorted(links[: len(chapters)]) == [f"/notebooks/{name}.html" for name in chapters]


def test_the_link_in_a_solutions_bar_opens_it(page):
    page.goto("notebooks/pin.html")
    solution = page.locator("div.solution").first
    expect(solution).to_have_class(re.compile("toggle-hidden"))
    solution.locator(".admonition-title a").click()
    expect(solution).not_to_have_class(re.compile("toggle-hidden"))


def test_a_run_becomes_one_page_that_needs_nothing_else(page, site, cli, monkeypatch):
    monkeypatch.setattr(execute, "execute", lambda chapter, given: chapter.committed())
    assert cli("run", "pin", "-o", site / "shared.html").code == 0
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto("shared.html")
    assert page.locator("math").count() > 5
    assert page.locator("img").count() > 0
    assert not re.search(r"[`$«]|\{\w+\}", " ".join(page.locator("article > p").all_inner_texts()))
    assert [url for url in asked if url.startswith("http") and url != page.url] == []


def test_a_plots_csv_holds_the_records_that_it_shows(page):
    page.goto("notebooks/ablation_init.html")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download as CSV").last.click()
    assert started.value.suggested_filename == "ablation_init.csv"
    rows = list(csv.DictReader(io.StringIO(started.value.path().read_text("utf-8-sig"))))
    ours = [r for r in rows if (r["kind"], r["mining_start"]) == ("measured", "random")]
    records = report.book_records("ablation_init")
    recorded = report.select(records, mining_start="random", condition="night")
    assert {int(r["seed"]): float(r["value"]) for r in ours} == pytest.approx(recorded.to_dict())
    assert sum(row["kind"] == "published" for row in rows) == 3


def test_buttons_show_only_with_an_address(page):
    page.goto("notebooks/pin.html")
    buttons = page.locator(".dropdown-launch-buttons, .dropdown-download-buttons")
    assert buttons.count() == (2 if repository(read_config()) else 0)
