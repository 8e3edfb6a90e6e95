"""A Hugging Face Hub on the loopback interface, which serves one encoder under every name."""

import hashlib
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MAIN_COMMIT = "f" * 40
FILE_URL = re.compile(r"/(?P<repository>.+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)")


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_paths.append(self.path)
        match = FILE_URL.fullmatch(self.path)
        exists = match and (self.server.encoder_directory / match["name"]).is_file()
        body = (self.server.encoder_directory / match["name"]).read_bytes() if exists else b""
        self.send_response(200 if exists else 404)
        if match:
            self.send_header("X-Repo-Commit", match["revision"].replace("main", MAIN_COMMIT))
        if not exists:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        """Requests are recorded in `server.request_paths`, not on stderr."""


@contextmanager
def serve_encoder(encoder_directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.encoder_directory, server.request_paths = Path(encoder_directory), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
