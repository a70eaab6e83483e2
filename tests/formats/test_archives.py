import gzip
import io
import tarfile
import tempfile
import zipfile

import numpy as np
import pytest
from model_files import op, params, pdmodel

import paddle_lite_py as pl

WEIGHTS = {"w": np.float32([3, 4])}
MODEL = pdmodel([op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})], {"x": [2]}, ["y"], WEIGHTS)
FILES = {"inference.pdmodel": MODEL, "inference.pdiparams": params(WEIGHTS)}
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X"


def tar(files, compression=""):
    """A str is the target of a link."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def under(prefix, files=FILES):
    return {prefix + name: content for name, content in files.items()}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads an archive, and checks that nothing is left behind or written elsewhere."""
    temporary, path = tmp_path / "temporary", tmp_path / "download"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def load(data):
        path.write_bytes(data)
        try:
            return pl.Predictor(path).run([np.float32([1, 1])])[0].tolist()
        finally:
            assert sorted(tmp_path.rglob("*")) == [path, temporary]

    return load


@pytest.mark.parametrize(
    "pack",
    [tar, lambda files: tar(files, "gz"), lambda files: tar(files, "xz"), zipped],
    ids=["tar", "gz", "xz", "zip"],
)
@pytest.mark.parametrize(
    "files",
    [
        FILES,
        under("./"),
        under("模型 v4_infer/") | {"README.md": b"hello"},
        under("output/det/") | under("output/det/quantised/") | {"docs/a.txt": b""},
        under("det\\"),
        {"._det": APPLE_DOUBLE} | under("det/") | under("det/._", dict.fromkeys(FILES, APPLE_DOUBLE)),
        under("det/") | under("__MACOSX/det/._", dict.fromkeys(FILES, APPLE_DOUBLE)),
    ],
)
def test_a_packed_model_loads(load, pack, files):
    assert load(pack(files)) == [4, 5]


def test_a_link_to_another_member_is_followed(load):
    assert load(tar({"blobs/1": params(WEIGHTS), "m/model": MODEL, "m/params": "../blobs/1"})) == [4, 5]


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("name", ["../../escaped", "a/../../../escaped", "..\\..\\escaped", "{}/escaped", "C:/escaped"])
def test_a_member_that_would_escape_is_refused(load, tmp_path, pack, name):
    with pytest.raises(pl.Error, match="leads outside"):
        load(pack(FILES | {name.format(tmp_path): b"text"}))


@pytest.mark.parametrize("target", ["../..", "{}", "link"])
def test_a_link_that_leaves_the_archive_is_refused(load, tmp_path, target):
    with pytest.raises(pl.Error, match="not in the archive"):
        load(tar(FILES | {"link": target.format(tmp_path), "link/escaped": b"text"}))


def test_a_changed_weight_fails_the_checksum(load):
    stored = gzip.compress(tar(FILES), compresslevel=0)
    with pytest.raises(pl.Error, match="CRC"):
        load(stored.replace(WEIGHTS["w"].tobytes(), bytes(8)))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (tar(FILES)[:600], "download: the archive is cut short"),
        (tar(FILES, "gz")[:-20], "download: the archive is cut short"),
        (zipped(FILES)[:-20], "download: the archive is cut short"),
        (gzip.compress(MODEL), "not a tar or zip file"),
        (tar(under("det/") | under("rec/")), "several models; unpack it and pass one of det, rec"),
        (tar({"train/best.pdparams": b"\x80\x02"}), r"download.train: the folder holds no model.*training checkpoint"),
        (tar({"det/model": MODEL}), r"download.det.model: its 1 weights are missing"),
    ],
    ids=["cut tar", "cut gz", "cut zip", "gz", "several", "checkpoint", "no weights"],
)
def test_errors_name_the_archive(load, data, words):
    with pytest.raises(pl.Error, match=words):
        load(data)
