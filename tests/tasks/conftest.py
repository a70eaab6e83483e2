import pytest
from task_files import pp_ocr_v4

from paddle_lite_py import tasks


@pytest.fixture(scope="session")
def ocr():
    return tasks.OCR(**{**pp_ocr_v4(), "cls": None}, threads=2)


@pytest.fixture(autouse=True)
def no_real_hub(monkeypatch):
    """Tests of the hub start a process of their own, which is pointed at a mock."""

    def refuse(name, argument):
        pytest.fail(f"{name} was taken for a repository")

    monkeypatch.setattr(tasks.hub, "fetch", refuse)
