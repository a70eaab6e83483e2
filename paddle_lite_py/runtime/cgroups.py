"""The CPU quota that Linux's control groups put on this process."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# By file system type, the files that hold a group's quota and period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def quota_in_cores(process: Path = Path("/proc/self")) -> int | None:
    """The tightest quota of the process's groups and their parents, rounded up. None if there is none."""
    try:
        quotas = [_quota(folder, files) for folder, files in _group_folders(process)]
    except (OSError, ValueError):
        return None
    return min(filter(None, quotas), default=None)


def _group_folders(process: Path) -> Iterator[tuple[Path, list[str]]]:
    groups = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(process / "mountinfo"):
        if " - cgroup" not in line:
            continue
        mount, _, file_system = line.partition(" - ")
        kind, _, options = file_system.split(" ")
        if kind not in groups or (kind == "cgroup" and "cpu" not in options.split(",")):
            continue
        root, mount_point = map(_unescaped, mount.split(" ")[3:5])
        # A container mounts only its own part of the tree, and may not be told where in it the process is.
        inside = groups[kind].is_relative_to(root) and ".." not in groups[kind].parts
        group = groups[kind].relative_to(root) if inside else PurePosixPath()
        for relative in (group, *group.parents):
            yield Path(mount_point, relative), _QUOTA_FILES[kind]


def _quota(folder: Path, files: list[str]) -> int | None:
    try:
        quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
    except (OSError, ValueError):
        # The group has no CPU controller, or its quota is "max".
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescaped(field: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
