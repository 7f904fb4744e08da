"""The --html pages in headless Chromium, in light and dark, on a phone and on a desktop."""

import html
import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT, answer

HOSTILE = "<img src=x onerror=alert(1)>"
JOB = ["resnet32-cifar", "--batch-size", 128, "--steps", 64000]
WORKERS = [{"device": "T4", "count": 4}, {"device": "V100", "count": 2, "region": "us-west1"}]
PAGES = ["estimate", "comparison", "cluster", "plan", "no plan", "simulate", "validate"]
VIEWS = list(itertools.product(PAGES, (360, 1100), ("light", "dark")))


def commands(folder):
    trace, records = folder / "trace.csv", folder / "records.jsonl"
    trace.write_text(
        "trace,time_s,instances\n" + "".join(f"{HOSTILE},{i * i * 900},{i % 2}\n" for i in range(20))
    )
    jobs = [{"model": "resnet32-cifar", "device": "T4", "batch_size": 2**i} for i in range(12)]
    lines = [
        {"id": HOSTILE, "source": f"lab {i % 2}", "job": job, "measured": {"step_s": 0.002 * 2**i}}
        for i, job in enumerate(jobs)
    ]
    records.write_text("".join(json.dumps(line) + "\n" for line in lines))
    cluster = ["--workers", json.dumps(WORKERS), "--strategy", "parameter-server", "--region", "us-central1"]
    plan = ["plan", "resnet32-cifar", "--samples", "50K", "--epochs", 9000, "--max-devices", 8]
    return {
        "estimate": ["estimate", *JOB, "--device", "T4"],
        "comparison": ["estimate", "resnet32-cifar", "--batch-size", 2048, "--steps", 20000],
        "cluster": ["estimate", *JOB, *cluster],
        "plan": [*plan, "--deadline", "2d", "--budget", 500],
        "no plan": [*plan, "--deadline", "1m"],
        "simulate": ["simulate", "--work", "20h", "--deadline", "30h", "--trace", trace],
        "validate": ["validate", records],
    }


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """Each command's JSON, and what the probe found in each view of its page."""
    subprocess.run([ROOT / "scripts" / "install-packages", "chromium", "fonts-dejavu-core"], check=True)
    folder = tmp_path_factory.mktemp("pages")
    probe = Path(__file__).with_name("probe_page.js").read_text()
    found = {}
    for name, command in commands(folder).items():
        page = folder / f"{name}.html"
        found[name] = answer(*command, "--html", page, env={"TRAINCAST_HOME": folder})
        page.write_text(page.read_text(encoding="utf-8") + f"<script>{probe}</script>", encoding="utf-8")
    # A frame's color-scheme is what its page takes for the reader's preference.
    frames = "".join(
        f'<iframe name="{name},{width},{scheme}" src="{name}.html" width="{width}" '
        f'style="color-scheme:{scheme}"></iframe>'
        for name, width, scheme in VIEWS
    )
    collect = (
        "onmessage = (event) => document.querySelector('pre').append(JSON.stringify(event.data) + '\\n')"
    )
    (folder / "all.html").write_text(f"<!doctype html><pre></pre><script>{collect}</script>{frames}")
    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
    ]
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder}/profile"]
    dom = subprocess.run(
        [*browser, *offline, "--virtual-time-budget=10000", "--dump-dom", (folder / "all.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=180,
        check=True,
    ).stdout
    for line in re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1].splitlines():
        view = json.loads(html.unescape(line))
        found[view["name"]] = view
    return found


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / 3


@pytest.mark.parametrize(("name", "width", "scheme"), VIEWS)
def test_a_page_fits_draws_and_loads_nothing(seen, name, width, scheme):
    view = seen[f"{name},{width},{scheme}"]
    assert (view["overflow"], view["cut_off"], view["crossing"], view["fetched"]) == (0, [], [], 0)
    assert view["marks"] > 0
    contrast = brightness(view["paper"]) - brightness(view["ink"])
    assert contrast > 150 if scheme == "light" else contrast < -150
    assert not re.search(r"\bnan\b|\(null\)", view["text"])


@pytest.mark.parametrize("name", ["simulate", "validate"])
def test_the_users_text_stays_text(seen, name):
    assert HOSTILE in seen[f"{name},1100,light"]["text"]


@pytest.mark.parametrize(("heading", "key"), [("Time", "total_s"), ("Cost", "cost_usd")])
def test_a_column_sorts_by_value_across_units(seen, heading, key):
    values = {
        estimate["device"]: estimate[key] for estimate in seen["comparison"]["estimates"] if estimate["fits"]
    }
    rising, falling = (
        [values[name] for name in order] for order in seen["comparison,1100,light"]["sorted"][heading]
    )
    assert len(rising) == len(values) > 10
    # Cells have three digits, so near neighbours may tie.
    assert rising == pytest.approx(sorted(rising), rel=0.02)
    assert falling == pytest.approx(sorted(falling, reverse=True), rel=0.02)
