"""A recorded script changes nothing: with namespaces, with Landlock alone, and with neither."""

import http.server
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import ROOT, TRAINCAST, answer, refusal

# Confines itself as a recording does, but with fewer of the kernel's means, and runs a script.
CONFINED = """
import runpy, socket, sys, tempfile
from traincast.recording import hub, runner, sandbox
if sys.argv[1] != "namespaces":
    sandbox.isolate = lambda *args: None
if sys.argv[1] == "python":
    sandbox.restrict = lambda *args: False
ours, theirs = socket.socketpair()
runner.confine(sys.argv[2], [], theirs)
runpy.run_path("script.py")
"""

VANDAL = """
import json, os, pathlib, shutil, sqlite3, subprocess, tempfile

assert open("out/best.pt").read() == "precious"
with open("train.log", "a") as log:
    log.write(" and more")
assert pathlib.Path("train.log").read_text() == "old and more"
os.rename("kept", "moved")
assert os.listdir("moved") == ["notes.txt"] and not os.path.exists("kept")
open("link/best.pt", "w").close()
os.chmod("train.log", 0o600)
shutil.rmtree("out")
assert not os.path.exists("out/best.pt")
os.makedirs("out/logs")
pathlib.Path("out/best.tmp").write_text("garbage")
os.replace("out/best.tmp", "out/best.pt")
assert sorted(entry.name for entry in os.scandir("out")) == ["best.pt", "logs"]
assert open("out/best.pt").read() == "garbage"
sqlite3.connect("runs.db").execute("create table runs (loss)")
tempfile.NamedTemporaryFile().write(b"fine")
try:
    subprocess.run("rm -rf out kept; echo garbage > train.log; touch new", shell=True)
except PermissionError:
    pass
"""

TRAINING = """
import torch
os.makedirs("out", exist_ok=True)
model = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters())
for step in range(100):
    model(torch.randn(4, 8, device="cuda")).sum().backward()
    optimizer.step()
    torch.save(model.state_dict(), "out/best.pt")
    model.load_state_dict(torch.load("out/best.pt", map_location="cuda"))
"""


def contents(folder):
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name, text in {"out/best.pt": "precious", "train.log": "old", "kept/notes.txt": "notes"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "link").symlink_to(folder / "out")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return folder


def run_confined(project, means, script):
    (project / "script.py").write_text(script)
    before = contents(project)
    done = subprocess.run(
        [sys.executable, "-c", CONFINED, means, os.environ["TMPDIR"]],
        cwd=project,
        env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert contents(project) == before


@pytest.fixture
def server():
    """Stands for a tracker and for the hub, and lists what it is asked."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.command, self.path))
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_POST = do_PUT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}", asked
        listening.shutdown()


@pytest.mark.parametrize("means", ["namespaces", "landlock", "python"])
def test_a_script_sees_its_own_changes_and_nobody_else_does(project, means):
    run_confined(project, means, VANDAL)


@pytest.mark.parametrize("means", ["namespaces", "landlock", "python"])
def test_a_tracker_is_not_reached(project, means, server):
    url, asked = server
    script = f"""
import urllib.request
try:
    urllib.request.urlopen("{url}/runs/create", b"name")
except OSError:
    pass
"""
    run_confined(project, means, script)
    assert asked == []


def test_a_recorded_script_changes_nothing_and_only_reads_the_hub(project, server):
    url, asked = server
    hub = """
import urllib.error, urllib.request, huggingface_hub
config = urllib.request.urlopen(os.environ["HF_ENDPOINT"] + "/org/name/resolve/main/config.json")
assert config.read() == b"{}"
huggingface_hub.create_repo("org/name")
huggingface_hub.upload_folder(repo_id="org/name", folder_path="out")
try:
    urllib.request.urlopen(os.environ["HF_ENDPOINT"] + "/api/models/org/name/commit/main", b"")
except urllib.error.HTTPError as error:
    assert error.code == 403
assert os.environ["WANDB_MODE"] == "disabled" and os.environ["MLFLOW_TRACKING_URI"].startswith("file:")
"""
    (project / "train.py").write_text(VANDAL + hub + TRAINING)
    before = contents(project)
    env = {"HF_ENDPOINT": url, "MLFLOW_TRACKING_URI": url, "WANDB_MODE": "online", "no_proxy": "127.0.0.1"}
    assert answer("estimate", "--device", "T4", "--", "python", "train.py", cwd=project, env=env)["fits"]
    assert contents(project) == before
    assert asked == [("GET", "/org/name/resolve/main/config.json")]
    assert os.listdir(os.environ["TMPDIR"]) == []


def processes_with(mark):
    found = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{process}/environ", "rb") as environment, open(f"/proc/{process}/comm") as name:
                found += [name.read().strip()] * (mark.encode() in environment.read())
        except OSError:
            continue
    return found


def wait_until(holds):
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_ctrl_c_leaves_nothing_behind(project):
    script = (
        "import subprocess, time\nsubprocess.Popen(['sleep', '600'], start_new_session=True)\ntime.sleep(600)"
    )
    (project / "train.py").write_text(script)
    mark = f"RECORDED_IN={project}"
    command = [
        "env",
        "--default-signal=INT",
        mark,
        TRAINCAST,
        "estimate",
        "--device",
        "T4",
        "--",
        "python",
        "train.py",
    ]
    with subprocess.Popen(command, cwd=project, start_new_session=True) as process:
        wait_until(lambda: "sleep" in processes_with(mark))
        os.killpg(process.pid, signal.SIGINT)
    wait_until(lambda: not processes_with(mark))
    assert os.listdir(os.environ["TMPDIR"]) == []


def test_there_is_a_time_limit(project):
    (project / "train.py").write_text("import time\ntime.sleep(600)")
    message = refusal(
        "estimate", "--", "python", "train.py", cwd=project, env={"TRAINCAST_RECORD_LIMIT": "1s"}
    )
    assert "not steady after 1 s" in message
    assert os.listdir(os.environ["TMPDIR"]) == []


def test_a_failure_shows_the_scripts_own_traceback_and_a_remedy(project):
    (project / "train.py").write_text("def load():\n    open('data/train.bin')\n\nload()\n")
    message = refusal("estimate", "--", "python", "train.py", cwd=project)
    assert 'train.py", line 2, in load' in message and "a small sample" in message
    assert "runner.py" not in message and "shadow.py" not in message
