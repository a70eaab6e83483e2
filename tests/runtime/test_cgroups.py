import sys

import pytest

from paddle_lite_py.runtime.cgroups import quota_in_cores

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="its paths are POSIX paths")

V2 = "30 24 0:26 {root} {top}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "31 24 0:27 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "32 24 0:28 / {top}/cpuset rw - cgroup cgroup rw,cpuset"
DISK = "20 1 8:1 / / rw - ext4 /dev/sda1 rw"


def v2(group, quota):
    return {f"unified/{group}/cpu.max": f"{quota} 100000"}


def v1(group, quota):
    return {f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("groups", "root", "files", "expected"),
    [
        ("0::/system.slice/a.service", "/", v2("system.slice/a.service", 150000), 2),
        ("0::/a/b/c", "/", v2("a", 300000) | v2("a/b", "max") | v2("a/b/c", 800000), 3),
        ("0::/a", "/", v2("a", "max") | v2("other", 100000) | v2("a/child", 100000), None),
        ("0::/", "/", v2("", 5000), 1),
        ("0::/../../moved", "/", v2("", 200000), 2),
        ("0::/a:b", "/", v2("a:b", 200000), 2),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/", "/", v1("a", 400000) | v1("a/b", -1) | v1("x", 100000), 4),
        ("2:cpu,cpuacct:/docker/id", "/docker/id", v1("", 200000), 2),
        ("2:cpu,cpuacct:/docker/id/job", "/docker/id", v1("", 600000) | v1("job", 300000), 3),
        ("2:cpu,cpuacct:/", "/docker/id", v1("", 200000), 2),
        ("2:cpu,cpuacct:/", "/", v1("", -1), None),
    ],
)
def test_the_tightest_quota_above_the_process_counts(tmp_path, groups, root, files, expected):
    top = tmp_path / "control groups"
    mounts = "\n".join([DISK, CPUSET, V1, V2]).format(root=root, top=str(top).replace(" ", r"\040"))
    for name, text in {"self/cgroup": groups, "self/mountinfo": mounts, **files}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")
    assert quota_in_cores(top / "self") == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert quota_in_cores(tmp_path) is None
