import re
import subprocess
import sys
from dataclasses import replace

import pytest
from mock_hub import FILE_URL, MAIN_COMMIT

from oxl import encoders
from oxl.experiments import Run, Store


def test_every_stored_run_used_its_encoders_pinned_revision(committed_store):
    stored_revisions = {
        (result.run["encoder"], result.provenance["revision"])
        for result in Store().results().values()
        if result.run.get("encoder")
    }
    names = {name for name, _ in stored_revisions}
    assert {"minilm", "mbert", "xlmr", "mpnet", "bert-de", "bert-en"} <= names
    assert stored_revisions == {(name, encoders.get_pinned_revision(name)) for name in names}


def test_a_pin_is_a_full_commit_hash():
    revisions = [spec.revision for spec in encoders.KNOWN.values() if spec.revision]
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)
    assert len(set(revisions)) == len(revisions) > 0


def test_a_pin_is_not_in_the_key(monkeypatch):
    pinned_key = Run(recipe="probe", encoder="mbert", target="hr").key
    monkeypatch.setitem(encoders.KNOWN, "mbert", replace(encoders.KNOWN["mbert"], revision=None))
    assert Run(recipe="probe", encoder="mbert", target="hr").key == pinned_key


@pytest.mark.slow
def test_downloads_request_the_pinned_revision_or_else_main(hub):
    pinned, unpinned_name = encoders.KNOWN["mbert"], "example/encoder"
    script = """
import sys
from oxl.training.pretrained import PretrainedEncoder
for encoder in map(PretrainedEncoder, sys.argv[1:]):
    encoder.preload()
    encoder.load_classifier(2)
    print(encoder.revision)
"""
    command = [sys.executable, "-c", script, "mbert", pinned.hub_name, unpinned_name]
    revisions = subprocess.check_output(command, text=True).split()
    assert revisions == [pinned.revision, pinned.revision, MAIN_COMMIT]
    matches = filter(None, map(FILE_URL.fullmatch, hub.request_paths))
    requested = {match["revision"] for match in matches if match["repository"] == pinned.hub_name}
    assert requested == {pinned.revision}
