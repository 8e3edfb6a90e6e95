import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import toy

from oxl import OxlError
from oxl.corpora import splits
from oxl.corpora.download import fetch_corpus, format_inventory

CONTENT = "".join(
    f"{t}\t{label}\n" for t, label in [("text", "label"), *toy.rows("toy-de")]
).encode()


@pytest.fixture
def server(write_catalogue, monkeypatch):
    """Serves one corpus on loopback. Setting `body` changes what is sent, but not its length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(http_server.body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        url, checksum = (
            f"http://127.0.0.1:{http_server.server_port}/x",
            hashlib.sha256(CONTENT).hexdigest(),
        )
        files = f'[{{ name = "all.tsv", split = "pool", url = "{url}", sha256 = "{checksum}" }}]'
        http_server.body, http_server.directory = (
            CONTENT,
            write_catalogue(toy.entry("far", files=files)) / "far",
        )
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield http_server
        http_server.shutdown()


def get_status():
    return next(line for line in format_inventory().splitlines() if line.split()[:1] == ["far"])


def test_the_command_downloads_once(server, run_cli):
    assert "missing" in get_status()
    assert run_cli("data", "fetch", "far").stdout == "far: downloaded\n"
    assert "present" in get_status()
    assert len(splits("far")["train"]) == 432
    server.body = b""
    assert fetch_corpus("far") == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [(CONTENT[:500], "did not finish"), (CONTENT.replace(b"OFF", b"NOT"), "wrong SHA-256")],
    ids=["cut off", "corrupt"],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(server, body, message):
    server.body = body
    with pytest.raises(OxlError, match=message):
        fetch_corpus("far")
    assert list(server.directory.iterdir()) == []
    server.body = CONTENT
    assert fetch_corpus("far") == 1


def test_a_users_file_is_never_replaced(server):
    server.directory.mkdir(parents=True)
    (server.directory / "all.tsv").write_text("my notes")
    with pytest.raises(OxlError, match="does not look like"):
        fetch_corpus("far")
    assert (server.directory / "all.tsv").read_text() == "my notes"
    assert "faulty" in get_status()


def test_a_restricted_corpus_is_not_downloaded(run_cli):
    assert "may not download" in run_cli("data", "fetch", "sl", fails=True).stderr
    assert "frenk_sl" in run_cli("data", "list").stdout
