"""Unpack the .tar, .tar.gz or .zip that a model is downloaded as."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from ..framework import Error
from ..framework.errors import naming, printable
from .discovery import Folder, listed

# zipfile raises RuntimeError for a password or a method that it lacks.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)
_CHUNK_SIZE = 1 << 20


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """A temporary folder with the archive's model. Errors name its files as if the archive were a folder."""
    with naming(archive):
        temporary = tempfile.TemporaryDirectory(prefix="paddle_lite_py-")
    with temporary as root:
        with naming(archive):
            _unpack(archive, Path(root))
            folder = _model_folder(Path(root))
        try:
            yield folder
        except Error as error:
            raise Error(str(error).replace(printable(root), str(archive))) from None


def _unpack(archive: Path, root: Path) -> None:
    try:
        with archive.open("rb") as stream:
            is_zip = stream.read(4) == b"PK\x03\x04"
            stream.seek(0)
            (_unpack_zip if is_zip else _unpack_tar)(stream, root)
    except _DAMAGE as error:
        raise Error(f"the archive is cut short, damaged, or not a tar or zip file: {error}") from None


def _unpack_zip(stream: IO[bytes], root: Path) -> None:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if not member.is_dir() and (target := _target(root, member.filename)):
                _copy(archive.open(member), member.file_size, target)


def _unpack_tar(stream: IO[bytes], root: Path) -> None:
    with tarfile.open(fileobj=stream) as archive:
        for member in archive.getmembers():
            if member.isdir() or not (target := _target(root, member.name)):
                continue
            # A link becomes a copy of the member that it names, so none is ever made or followed on disk.
            try:
                source = archive.extractfile(member)
            except (KeyError, RecursionError):
                raise Error(f"{member.name!r} is a link to {member.linkname!r}, which is not in the archive") from None
            if source:
                size = source.seek(0, 2) if member.islnk() or member.issym() else member.size
                source.seek(0)
                _copy(source, size, target)
        # A compressed stream's checksum is checked only at its end, which tarfile stops short of.
        while archive.fileobj.read(_CHUNK_SIZE):
            pass


def _target(root: Path, name: str) -> Path | None:
    """Where a member goes, or None for a hidden one, such as the "._name" that macOS adds for each file."""
    # Windows' rules are the stricter, and some of its tools write backslashes.
    relative = PureWindowsPath(name)
    if relative.anchor or ".." in relative.parts or any(PureWindowsPath(part).drive for part in relative.parts):
        raise Error(f"the member {name!r} leads outside the archive's folder")
    if any(part.startswith(".") for part in relative.parts):
        return None
    return root.joinpath(*relative.parts)


def _copy(source: IO[bytes], size: int, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if size > shutil.disk_usage(target.parent).free:
        raise Error(f"{target.name} needs {size:,} bytes, more than is free in {tempfile.gettempdir()}; set TMPDIR")
    with source, target.open("wb") as stream:
        shutil.copyfileobj(source, stream, _CHUNK_SIZE)


def _model_folder(root: Path) -> Path:
    """The outermost folder that holds a model, or else the one whose contents best show what the archive is."""
    level = [root]
    fallback = root
    while level:
        if found := [folder for folder in level if Folder(folder).models()]:
            if len(found) > 1:
                names = listed([folder.relative_to(root).as_posix() for folder in found])
                raise Error(f"the archive holds several models; unpack it and pass one of {names}")
            return found[0]
        level = sorted(path for folder in level for path in folder.iterdir() if path.is_dir())
        if level and list(fallback.iterdir()) == level[:1]:
            fallback = level[0]
    return fallback
