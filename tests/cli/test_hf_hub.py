"""hf:ORG/NAME against a local cache and a mock hub on the loopback interface, and peft's folders."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import answer, answers, refusal

CONFIG = {"model_type": "gpt2", "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16, "vocab_size": 100}
PARAMS = (100 + 16) * 8 + 12 * 8 * 8 + 13 * 8 + 2 * 8
ADAPTER = {"peft_type": "LORA", "r": 4, "target_modules": ["c_attn"], "base_model_name_or_path": "org/tiny"}
ADAPTER_PARAMS = 4 * (8 + 24)
PATH = "/org/tiny/resolve/main/config.json"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        page = self.server.pages.get(self.path, (404, {}, ""))
        code, headers, body = page.pop(0) if isinstance(page, list) else page
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def start_server():
    servers = []

    def start():
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.pages, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(autouse=True)
def hub(start_server, tmp_path, monkeypatch):
    server = start_server()
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def test_only_the_config_is_fetched_and_only_once(hub):
    hub.pages[PATH] = (200, {}, CONFIG | {"auto_map": {"AutoModel": "code.Model"}})
    results = answers("describe", [{"model": "hf:org/tiny", "seq_len": length} for length in (4, 8)])
    assert [result["params"] for result in results] == [PARAMS, PARAMS]
    assert hub.requests == [(PATH, None)]


def test_the_cache_comes_first(hub, tmp_path):
    repository = tmp_path / "hf/hub/models--org--tiny"
    write(repository / "refs/main", "abc")
    write(repository / "snapshots/abc/config.json", CONFIG)
    write(repository / "snapshots/old/config.json", CONFIG | {"vocab_size": 101})
    assert answer("describe", "hf:org/tiny")["params"] == PARAMS
    assert answer("describe", "hf:org/tiny@old", env={"HF_HUB_OFFLINE": 1})["params"] == PARAMS + 8
    assert "HF_HUB_OFFLINE" in refusal("describe", "hf:org/other", env={"HF_HUB_OFFLINE": "True"})
    assert hub.requests == []


@pytest.mark.parametrize("folder", ["$SCRATCH/cache", "${SCRATCH}/cache", "~/cache"])
def test_the_cache_is_found_as_huggingface_hub_finds_it(tmp_path, folder):
    write(tmp_path / "cache/hub/models--org--tiny/snapshots/main/config.json", CONFIG)
    env = {"HF_HOME": folder, "SCRATCH": tmp_path, "HOME": tmp_path}
    assert answer("describe", "hf://org/tiny", env=env)["params"] == PARAMS


def test_the_newer_switch_decides_whether_to_go_online(hub):
    hub.pages[PATH] = (200, {}, CONFIG)
    env = {"TRANSFORMERS_OFFLINE": 1, "HF_ENDPOINT": hub.url + "//"}
    assert "TRANSFORMERS_OFFLINE" in refusal("describe", "hf:org/tiny", env=env)
    assert answer("describe", "hf:org/tiny", env=env | {"HF_HUB_OFFLINE": 0})["params"] == PARAMS


def test_the_token_stays_with_the_endpoint(hub, start_server):
    other = start_server()
    hub.pages = {
        PATH: (307, {"Location": "/moved"}, ""),
        "/moved": (302, {"Location": other.url + "/blob"}, ""),
    }
    other.pages["/blob"] = (200, {}, CONFIG)
    assert answer("describe", "hf:org/tiny", env={"HF_TOKEN": "made-up"})["params"] == PARAMS
    assert hub.requests == [(PATH, "Bearer made-up"), ("/moved", "Bearer made-up")]
    assert other.requests == [("/blob", None)]


def test_a_saved_token_and_a_revision(hub, tmp_path):
    write(tmp_path / "hf/token", "saved\n")
    hub.pages["/org/tiny/resolve/refs%2Fpr%2F1/config.json"] = (200, {}, CONFIG)
    assert answer("describe", "hf:org/tiny@refs/pr/1")["params"] == PARAMS
    assert hub.requests[0][1] == "Bearer saved"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ((403, {"X-Error-Code": "GatedRepo"}, ""), "is gated: accept its terms"),
        ((401, {"X-Error-Code": "RepoNotFound"}, ""), "not found"),
        ((401, {}, ""), "gated, private or not there"),
        ((401, {"X-Error-Message": "Invalid credentials in Authorization header"}, ""), "may have expired"),
        ((403, {"X-Error-Message": "Access to this resource is disabled."}, ""), "has disabled"),
        ((429, {"Retry-After": "3600"}, ""), "limit on downloads"),
        ((404, {}, ""), "not found"),
        ((503, {"Retry-After": "0"}, ""), "HTTP 503"),
        ((200, {}, "<html>Sign in</html>"), "web page"),
        ((200, {}, '{"model_type": "gp'), "config.json"),
        ((302, {"Location": PATH}, ""), "redirects too often"),
    ],
)
def test_failures_are_explained(hub, page, words):
    hub.pages[PATH] = page
    message = refusal("describe", "hf:org/tiny", env={"HF_TOKEN": "made-up"})
    assert words in message and "hf:org/tiny" in message and "made-up" not in message


def test_a_redirect_to_a_file_is_not_followed(hub, tmp_path):
    write(tmp_path / "config.json", CONFIG)
    hub.pages[PATH] = (302, {"Location": (tmp_path / "config.json").as_uri()}, "")
    assert "not https" in refusal("describe", "hf:org/tiny")


def test_a_builtin_is_offered_for_a_model_out_of_reach():
    assert "built-in llama-3.2-1b" in refusal("describe", "hf:meta-llama/Llama-3.2-1B-Instruct")


@pytest.mark.parametrize("name", ["", "../up", "a/b/c", "a--b", "a/b?c", "a b", "a/b@../c"])
def test_bad_names_are_never_sent(hub, name):
    assert "ORG/NAME" in refusal("describe", "hf:" + name)
    assert hub.requests == []


def test_a_published_t5_has_its_own_head(hub):
    config = {"model_type": "t5", "tie_word_embeddings": False}
    hub.pages[PATH] = (200, {}, config)
    published, built = answers("describe", [{"model": "hf:org/tiny"}, {"model": config}])
    assert published["params"] - built["params"] == 32128 * 512
    assert str(32128 * 512) in " ".join(built["assumptions"])


def test_an_adapter_on_the_hub(hub):
    hub.pages[PATH] = (200, {}, CONFIG)
    hub.pages["/org/lora/resolve/main/config.json"] = (404, {"X-Error-Code": "EntryNotFound"}, "")
    hub.pages["/org/lora/resolve/main/adapter_config.json"] = (200, {}, ADAPTER)
    result = answer("describe", "hf:org/lora")
    assert (result["params"], result["trainable_params"]) == (PARAMS, ADAPTER_PARAMS)


@pytest.mark.parametrize("base", ["org/tiny", "../base", "base"])
def test_an_adapter_folder(hub, tmp_path, base):
    hub.pages[PATH] = (200, {}, CONFIG)
    write(tmp_path / "base/config.json", CONFIG)
    write(tmp_path / "lora/adapter_config.json", ADAPTER | {"base_model_name_or_path": base, "novel": True})
    result = answer("describe", "lora", cwd=tmp_path)
    assert (result["params"], result["trainable_params"]) == (PARAMS, ADAPTER_PARAMS)
    assert "novel=true" in " ".join(result["assumptions"])
    assert (
        answer("describe", "lora", "--lora-rank", 8, cwd=tmp_path)["trainable_params"] == 2 * ADAPTER_PARAMS
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"peft_type": "IA3"}, "only LORA"),
        ({"r": 0}, "r "),
        ({"base_model_name_or_path": "/no/such/base"}, "--from"),
        ({"base_model_name_or_path": "."}, "not on this machine"),
    ],
)
def test_bad_adapters(tmp_path, change, words):
    write(tmp_path / "lora/adapter_config.json", ADAPTER | change)
    assert words in refusal("describe", "lora", cwd=tmp_path)


def test_an_overloaded_hub_is_asked_again(hub):
    hub.pages[PATH] = [(429, {}, ""), (503, {"Retry-After": "0"}, ""), (200, {}, CONFIG)]
    assert answer("describe", "hf:org/tiny", "--seq-len", 8)["params"] == PARAMS
    assert len(hub.requests) == 3
