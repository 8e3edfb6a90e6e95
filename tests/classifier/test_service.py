import json
import re
import threading
import urllib.error
import urllib.request
from pathlib import Path
from wsgiref.simple_server import make_server

import pandas as pd
import pytest
import toy

from oxl.classifier import train

MANUAL = Path(__file__).parents[2] / "book" / "classifier.md"


def post_json(server, body):
    url = f"http://127.0.0.1:{server.server_port}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, json.dumps(body).encode(), timeout=30) as response:
        return json.load(response)


def test_the_service_in_the_manual_loads_once_and_scores_requests(tmp_path, monkeypatch):
    frame = pd.DataFrame(toy.rows("toy-en")[:200], columns=["text", "label"])
    model, texts = train(frame, tmp_path / "model", "svm"), ["It is rubbish.", "It is very kind."]
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "service"}
    exec(re.search(r"(?s)# service\.py\n(.*?)```", MANUAL.read_text("utf-8"))[1], namespace)
    (tmp_path / "model").rename(tmp_path / "moved")
    with make_server("127.0.0.1", 0, namespace["application"]) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            for body in ("a string", [1]):
                with pytest.raises(urllib.error.HTTPError, match="400"):
                    post_json(server, body)
            assert post_json(server, []) == []
            rows = post_json(server, texts)
        finally:
            server.shutdown()
    assert [row["probability"] for row in rows] == model.probabilities(texts).tolist()
    assert [row["offensive"] for row in rows] == [True, False]
