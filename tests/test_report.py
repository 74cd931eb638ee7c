"""The HTML report, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.builders import write_file

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
INSPECTION_SCRIPT = """<script>
addEventListener("load", () => {
  const table = document.querySelector("table");
  const sortByColumn = (column) => {
    table.querySelectorAll("th button")[column].click();
    return [...table.tBodies[0].rows].map((row) => row.cells[column].innerText);
  };
  document.title = JSON.stringify({
    first_sort: sortByColumn(3).map(parseFloat),
    second_sort: sortByColumn(3).map(parseFloat),
    names: sortByColumn(0),
    image_widths: [...document.images].map((image) => image.naturalWidth),
    point_counts: [...document.querySelectorAll("polyline")].map((line) => line.points.length),
    request_count: performance.getEntriesByType("resource").length,
  });
});
</script>"""


def render_page(path):
    """Return the DOM of the file at `path` after its scripts have run."""
    options = [
        *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync"),
        f"--user-data-dir={path.parent / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium requires it as root
    command = [BROWSER, *options, "--dump-dom", path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium or Chrome")
def test_report_sorts_tables_and_shows_images_without_requests(project, tmp_path):
    report = (project / "artifacts/shapes/report.html").read_text(encoding="utf-8")
    dom = render_page(write_file(tmp_path / "report.html", report + INSPECTION_SCRIPT))
    page = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert page["first_sort"][0] > page["first_sort"][1]
    assert page["second_sort"] == page["first_sort"][::-1]
    assert page["names"] == ["bilinear", "ridge"]
    assert page["point_counts"] == [21, 21]
    assert len(page["image_widths"]) >= 6
    assert min(page["image_widths"]) > 0
    assert page["request_count"] == 0
    assert not re.search(r'(src|href)="(?!data:|#)', report)
