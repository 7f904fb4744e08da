"""A confined script's one way out: the supervisor reads from the Hugging Face hub for it."""

import http.server
import os
import shutil
import socket
import threading
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

MOST_BYTES = 1 << 30  # a download is held in memory and then thrown away
_PASSED = ("authorization", "accept", "content-type", "range", "user-agent")
_DROPPED = ("connection", "transfer-encoding", "location", "x-xet-hash", "server", "date")
_MOST_REDIRECTS, _TIMEOUT_S = 8, 20


class _Unfollowed(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> None:
        return None


class _Relay(http.server.BaseHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass

    def _fetch(self, hub: str, body: bytes | None) -> Any:
        url = hub + self.path
        for _ in range(_MOST_REDIRECTS):
            headers = {name: value for name, value in self.headers.items() if name.lower() in _PASSED}
            if not url.startswith(hub + "/"):
                headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            try:
                request = urllib.request.Request(url, body, headers, method=self.command)
                return urllib.request.build_opener(_Unfollowed).open(request, timeout=_TIMEOUT_S)
            except urllib.error.HTTPError as answer:
                # A large file's size and hash are in the redirect itself.
                if not answer.headers["location"] or (
                    self.command == "HEAD" and answer.headers["x-linked-size"]
                ):
                    return answer
                url = urllib.parse.urljoin(url, answer.headers["location"])
        raise OSError("too many redirects")

    def _refuse(self, status: int, reason: str) -> None:
        self.send_response(status)
        self.send_header("X-Error-Message", reason)
        self.end_headers()

    def do_GET(self, body: bytes | None = None) -> None:
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        if not self.path.startswith("/"):
            return self._refuse(403, "traincast relays to the hub alone")
        try:
            answer = self._fetch(hub, body)
        except OSError:
            return None  # a dropped connection sends the hub's client to its cache, as being offline does
        with answer:
            if self.command == "GET" and int(answer.headers["content-length"] or 0) > MOST_BYTES:
                return self._refuse(
                    403, "traincast downloads no file over 1 GiB for a script; fetch it first"
                )
            self.send_response(200 if answer.headers["location"] else answer.status)
            for name, value in answer.headers.items():
                if name.lower() not in _DROPPED:
                    self.send_header(name, value.replace(hub, f"http://{self.headers['host']}"))
            self.end_headers()
            return shutil.copyfileobj(answer, self.wfile)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        parts = self.path.split("/")
        if (
            self.command == "POST"
            and parts[1:2] == ["api"]
            and "paths-info" in parts[4:6]
            and "commit" not in parts
        ):
            self.do_GET(self.rfile.read(int(self.headers["content-length"] or 0)))  # a query, though a POST
        else:
            self._refuse(403, "traincast lets a recorded script change nothing on the hub")

    do_PUT = do_DELETE = do_PATCH = do_POST


def serve(listener: socket.socket) -> None:
    """The socket was made in the script's own network. Serves it until this process ends."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Relay, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.handle_error = lambda *args: None  # type: ignore[method-assign] # the script may end at any time
    threading.Thread(target=server.serve_forever, daemon=True).start()
