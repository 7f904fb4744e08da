"""`prices update`, against a server on the loopback interface; and the traps of the catalogs."""

import datetime
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import answer, refusal, run

HEADER = (
    "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,SpotPrice,Region,AvailabilityZone\n"
)
GCP = """\
,H100,8,,,30,12,us-central1,us-central1-a
a3-highgpu-8g,,,208,1872,13.07,3,us-central1,us-central1-a
,H200,8,,,20,12,us-central1,us-central1-a
a3-ultragpu-8g,,,224,2952,10,3,us-central1,us-central1-a
"""
CATALOGS = {
    "aws": "g6.xlarge,L4,1,4,16,0.8,0.3,eu-west-1,euw1-az1\n",
    "azure": "Standard_NC6s_v3,V100,1,6,112,3.06,,eastus,\nStandard_NC4as_T4_v3,T4,1,4,28,0.53,,eastus,\n",
    "gcp": GCP,
    "lambda": "gpu_1x_a10,A10,1,30,200,0.75,,us-east-1,\n",
    "runpod": "1x_L40S_SECURE,L40S,1,16,94,0.86,,US,\n",
    "nebius": "gpu-h100-sxm_8gpu,H100,8,128,1600,23.6,,eu-north1,\ncpu-d3,none,0,4,16,0.1,,eu-north1,\n",
    "verda": "1H100.80S.30V,H100,1.0,30,120,1.99,0.8,FIN-01,\n",
    "oci": "VM.GPU.A10.1,A10,1,30,240,2,,us-ashburn-1,\n",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        cloud = self.path.removeprefix("/v8/").removesuffix("/vms.csv")
        self.server.asked.append(cloud)
        status, body, *length = self.server.replies.get(cloud, (404, ""))
        self.send_response(status)
        self.send_header("Content-Length", *(length or [len(body)]))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.replies = {cloud: (200, HEADER + rows) for cloud, rows in CATALOGS.items()}
        running.asked = []
        running.words = ("--url", f"http://127.0.0.1:{running.server_port}/v8")
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def home(tmp_path):
    return {"env": {"TRAINCAST_HOME": tmp_path, "no_proxy": "127.0.0.1"}}


def test_every_cloud_is_fetched_dated_and_used(server, home):
    today = datetime.datetime.now(datetime.timezone.utc).date()
    assert answer("prices update", *server.words, **home)["offers"] == 9
    assert {"vast", "verda", "oci", "nebius", "do", "cudo", "yotta"} < set(server.asked)
    offers = answer("prices", **home)
    assert {offer["cloud"] for offer in offers} == set(CATALOGS)
    assert all(0 <= (datetime.date.fromisoformat(offer["date"]) - today).days <= 1 for offer in offers)
    assert answer("estimate", "resnet50", "--device", "H100", **home)["offer"]["cloud"] == "verda"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, ""), "HTTP 500"),
        ((404, ""), "HTTP 404"),
        ((200, "<html>Sign in</html>"), "not a SkyPilot catalog"),
        ((200, HEADER), "no GPU"),
        ((200, HEADER + "gpu_1x_a10,A10,1,30,200,75,,us-east-1,\n"), "hardly dollars"),
        ((200, HEADER + "gpu_1x_a10,A10,1,30,200,cheap,,us-east-1,\n"), "lambda/vms.csv:2"),
        ((200, HEADER + CATALOGS["lambda"], 9999), "cannot download"),
    ],
)
def test_any_failure_keeps_the_old_list(server, home, reply, words, tmp_path):
    run("prices", "update", *server.words, **home)
    before = (tmp_path / "prices.csv").read_bytes()
    server.replies["aws"] = (200, HEADER + "g6.xlarge,L4,1,4,16,0.9,0.3,eu-west-1,euw1-az1\n")
    server.replies["lambda"] = reply
    assert words in refusal("prices", "update", *server.words, **home)
    assert (tmp_path / "prices.csv").read_bytes() == before


def test_the_users_own_rows_outlive_an_update(server, home, tmp_path):
    (tmp_path / "own.csv").write_text("cloud,device,usd_hour,date\nacme,T4,0.35,2026/11/02\n")
    run("prices", "import", tmp_path / "own.csv", **home)
    run("prices", "update", *server.words, **home)
    (offer,) = answer("prices", "--cloud", "acme", **home)
    assert (offer["usd_hour"], offer["date"]) == (0.35, "2026-11-02")


def test_a_file_that_traincast_did_not_write_is_never_replaced_or_removed(server, home, tmp_path):
    text = "device,usd_hour\nT4,0.35\n"
    (tmp_path / "prices.csv").write_text(text)
    for words in (["reset"], ["update", *server.words], ["import", tmp_path / "prices.csv"]):
        assert "not written by traincast" in refusal("prices", *words, **home)
    assert (tmp_path / "prices.csv").read_text() == text


def test_retired_machines_are_not_offered(server, home):
    def retired():
        names = {offer["instance"] for offer in answer("prices", "--cloud", "azure", **home)}
        assert "Standard_NC4as_T4_v3" in names
        return names & {"Standard_NC6s_v3", "Standard_NC24rs_v3", "Standard_NV12s_v3"}

    assert not retired()
    run("prices", "update", *server.words, **home)
    assert not retired()


def test_a_price_that_may_be_half_the_real_one_is_corrected_or_not_safe(tmp_path):
    (tmp_path / "gcp.csv").write_text(HEADER + GCP)
    words = (
        "resnet50",
        "--steps",
        5000,
        "--global-batch",
        1024,
        "--devices",
        8,
        "--prices",
        tmp_path / "gcp.csv",
    )
    result = answer("plan", *words)
    assert result["plans"][0]["usd_hour"] == pytest.approx(88.49, abs=0.01)  # Google's own price
    assert (result["gamble"]["usd_hour"], result["gamble"]["risks"]) == (30, ["price"])
    assert "at least $" in run("estimate", *words[:3], *words[5:], "--device", "H200").stdout
