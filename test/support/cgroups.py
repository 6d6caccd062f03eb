"""Systems of eight cores: a process's cgroups, the files under their mount, and its cores."""


def _version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


QUOTAS = [
    ("0::/", {"cpu.max": "max 100000"}, 8),
    ("0::/", {"cpu.max": "250000 100000"}, 3),
    ("0::/a/b:c", {"a/cpu.max": "max 100000", "a/b:c/cpu.max": "20000 10000"}, 2),
    ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
    ("0::/a", {"a/cpu.max": "max 100000", "other/cpu.max": "100000 100000"}, 8),
    ("3:cpuset:/b\n2:cpu:/a\n0::/", _version_1("cpu/a", 300000) | _version_1("cpu/b", 1), 3),
    (
        "2:cpu,cpuacct:/a/b",
        _version_1("cpu,cpuacct/a", 200000) | _version_1("cpu,cpuacct/a/b", -1),
        2,
    ),
    ("2:cpuacct,cpu:/docker/id", _version_1("cpu", 400000), 4),
    ("2:cpu:/docker/id/job", _version_1("cpu", 400000) | _version_1("cpu/job", 200000), 2),
]


def lay_out(root, cgroups, files):
    mounted = {f"sys/fs/cgroup/{path}": text for path, text in files.items()}
    for path, text in {"proc/self/cgroup": cgroups, **mounted}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
