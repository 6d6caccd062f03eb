import os

import pytest
from support.cgroups import QUOTAS, lay_out

from milliner import KNOWN_CPUS, KNOWN_GPUS, Target
from milliner.dialects.target import host, processors


def test_the_host():
    assert Target.HOST is Target.HOST == Target()
    assert Target.HOST.architecture is Target.Architecture.HOST
    assert 1 <= Target.HOST.num_cores <= Target.HOST.num_threads <= os.cpu_count()
    assert Target.HOST.machine.vector_bytes == Target.HOST.vector_bytes >= 16


def test_the_hosts_vectors_can_be_overridden():
    machine = Target(vector_bytes=64, vector_registers=32, cache_sizes=[16, 64]).machine
    assert (machine.vector_bytes, machine.vector_registers, machine.l2_bytes) == (64, 32, 65536)
    assert machine.features == Target.HOST.machine.features
    with pytest.raises(ValueError, match="power of two"):
        _ = Target(vector_bytes=24).machine


@pytest.mark.parametrize(
    ("name", "architecture", "cpu", "vector_bytes", "has", "lacks"),
    [
        ("Intel 6700", "x86_64", "skylake", 32, {"avx", "avx2", "fma"}, "avx512f"),
        ("Intel 7960X", "x86_64", "skylake-avx512", 64, {"avx512f"}, "avx512vnni"),
        ("x86-64-v2", "x86_64", "x86-64-v2", 16, {"sse4.2"}, "avx"),
        ("znver3", "x86_64", "znver3", 32, {"avx2"}, "avx512f"),
        ("znver4", "x86_64", "znver4", 64, {"avx512vnni", "avx512bf16"}, "avxvnni"),
        ("neoverse-n1", "aarch64", "neoverse-n1", 16, {"neon", "dotprod"}, "i8mm"),
        ("neoverse-v1", "aarch64", "neoverse-v1", 16, {"dotprod", "i8mm", "bf16"}, "avx"),
        ("cortex-a53", "aarch64", "cortex-a53", 16, {"neon"}, "dotprod"),
        ("Apple M1 Max", "aarch64", "apple-m1", 16, {"neon", "dotprod"}, "bf16"),
        ("Raspberry Pi 4B", "arm", "cortex-a72", 0, set(), "neon"),
    ],
)
def test_machines(name, architecture, cpu, vector_bytes, has, lacks):
    machine = Target(name).machine
    assert (machine.architecture, machine.cpu) == (architecture, cpu)
    assert machine.vector_bytes == vector_bytes
    assert has <= set(machine.features) and lacks not in machine.features
    assert name in KNOWN_CPUS


def test_an_arm_host_has_what_linux_reports():
    assert host.linux_aarch64_machine(0xFF, 0).features == ("neon", "fp-armv8")
    assert host.linux_aarch64_machine(1 << 20, 1 << 13).features[2:] == ("dotprod", "i8mm")
    assert host.linux_aarch64_machine(1 << 13, 1 << 14).features[2:] == ("bf16",)


def test_a_name_gives_defaults_and_arguments_override_them():
    target = Target(Target.Model.INTEL_6400, num_threads=44)
    assert (target.name, target.num_cores, target.num_threads) == ("Intel 6400", 4, 44)
    assert (target.vector_bytes, target.cache_sizes[0], target.cache_lines[0]) == (32, 32, 64)
    assert str(Target.Model.RASPBERRY_PI_3B) == "Raspberry Pi 3B"
    assert "AVX-VNNI" in Target("Intel 9221").extensions


def test_a_custom_target():
    target = Target(name="Mine", architecture="x86_64", extensions=["SSE2", "AVX512"])
    assert (target.name, target.architecture, target.is_host) == ("Mine", "x86_64", False)
    assert target.machine.cpu == "skylake-avx512"
    assert Target(architecture=Target.Architecture.ARM).machine.architecture == "arm"
    assert Target("cortex-a53", architecture="arm").machine.architecture == "arm"
    assert not target.is_compatible_with(Target.HOST)


def test_refusals():
    with pytest.raises(RuntimeError, match="did you mean 'Intel 6700'"):
        Target("Intel 670")
    gpu = Target("AMD MI100")
    assert (gpu.category, gpu.runtime, gpu.warp_size) == (
        Target.Category.GPU,
        Target.Runtime.ROCM,
        64,
    )
    for target in (*map(Target, KNOWN_GPUS), Target("i386")):
        with pytest.raises(NotImplementedError):
            _ = target.machine


def test_a_name_is_not_trusted_over_the_features_on_offer():
    offered = set(processors.x86_features("skylake"))
    assert host.x86_machine("skylake", offered).cpu == "skylake"
    masked = host.x86_machine("skylake-avx512", offered)
    assert (masked.cpu, masked.vector_bytes) == ("x86-64", 32)


@pytest.mark.parametrize(("cgroups", "files", "cores"), QUOTAS)
def test_cgroup_quotas(cgroups, files, cores, tmp_path):
    lay_out(tmp_path, cgroups, files)
    assert host.linux_topology(tmp_path / "sys", set(range(8)), cgroups).threads == cores


def test_linux_topology(tmp_path):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")

    for cpu in range(8):
        write(
            f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 4},{cpu % 4 + 4}"
        )
    for n, (kind, size) in enumerate([("Data", 48), ("Instruction", 32), ("Unified", 1280)]):
        write(f"devices/system/cpu/cpu0/cache/index{n}/type", kind)
        write(f"devices/system/cpu/cpu0/cache/index{n}/size", f"{size}K")
    write("fs/cgroup/cpu.max", "max 100000")
    assert host.linux_topology(tmp_path, {0, 1, 4, 5}) == host.Topology(2, 4, (48, 1280), (64, 64))
    write("fs/cgroup/cpu.max", "250000 100000")
    assert host.linux_topology(tmp_path, set(range(8))).threads == 3
