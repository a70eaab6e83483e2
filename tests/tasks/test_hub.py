"""The real huggingface_hub, in a process of its own, against a mock of the Hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from task_files import colour_recogniser, dark_detector

from paddle_lite_py.tasks.hub import is_repository

COMMIT = "c" * 40


class MockHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        folder = self.server.root.joinpath(*parts[:2])
        if len(parts) < 3 or not folder.is_dir():
            return self.answer(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
        files = sorted(folder.iterdir())
        if parts[2] == "revision":
            siblings = [{"rfilename": file.name} for file in files]
            return self.answer(json.dumps({"id": "/".join(parts[:2]), "sha": COMMIT, "siblings": siblings}).encode())
        if parts[2] == "tree":
            tree = [{"type": "file", "path": f.name, "size": f.stat().st_size, "oid": digest(f)} for f in files]
            return self.answer(json.dumps(tree).encode())
        file = folder / parts[-1]
        return self.answer(file.read_bytes(), 200, {"ETag": f'"{digest(file)}"', "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def answer(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def digest(file):
    return hashlib.sha1(file.read_bytes()).hexdigest()


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.root, server.requests = tmp_path / "hub", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def read_with_defaults(hub, tmp_path, **variables):
    page = np.full((200, 300, 3), 255, np.uint8)
    page[50:98, 40:240] = (200, 0, 0)
    Image.fromarray(page).save(tmp_path / "page.png")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "home")}
    environment |= {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1", **variables}
    environment["HF_HUB_DISABLE_SYMLINKS"] = os.environ.get("HF_HUB_DISABLE_SYMLINKS", "0")
    command = [sys.executable, "-m", "paddle_lite_py", "ocr", tmp_path / "page.png"]
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=Path(__file__).parents[2])


def test_the_default_models_are_fetched_once(hub, tmp_path):
    owner = hub.root / "PaddlePaddle"
    det = dark_detector(owner / "PP-OCRv5_mobile_det", {"PostProcess": {"unclip_ratio": 0}})
    colour_recogniser(owner / "PP-OCRv5_mobile_rec", {"PostProcess": {"character_dict": ["b", "g", "r"]}})
    (det / "model.safetensors").write_text("for another framework")
    first = read_with_defaults(hub, tmp_path)
    assert (first.returncode, first.stdout) == (0, "r\n"), first.stderr
    assert not any("safetensors" in path for path in hub.requests)

    hub.requests.clear()
    assert read_with_defaults(hub, tmp_path).stdout == "r\n"
    assert hub.requests == []

    # As if the download had been interrupted.
    next((tmp_path / "home").rglob("*.pdiparams")).unlink()
    assert read_with_defaults(hub, tmp_path).stdout == "r\n"


@pytest.mark.parametrize("offline", ["1", "0"])
def test_without_the_hub_the_error_says_what_to_download(hub, tmp_path, offline):
    result = read_with_defaults(hub, tmp_path, HF_HUB_OFFLINE=offline)
    assert (result.returncode, result.stdout) == (1, "")
    assert "huggingface.co/PaddlePaddle/PP-OCRv5_mobile_det into a folder, and pass it as --det" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    assert is_repository("PaddlePaddle/PP-LCNet_x1_0_doc_ori")
    for name in ("models/typo", "./a/b", "a/b/c", "det", "downloads/det.tar", "../a", Path("a/b")):
        assert not is_repository(name)
