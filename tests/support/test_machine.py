"""The limits that Linux's control groups set, from folders laid out as the kernel's are."""

import io
import os

import numpy as np
import pytest

import cobnut as cn
from cobnut.support import machine

NESTED_V2 = {
    "slurm/job/memory.max": "2000",
    "slurm/job/step/memory.max": "max",
    "slurm/cpu.max": "150000 100000",
}
V1 = {
    "memory/memory.limit_in_bytes": "9223372036854771712",
    "memory/job/memory.limit_in_bytes": "2000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "200000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
}
# A container sees its own group as the root, whatever path it is told.
CONTAINER = {"memory.max": "2000", "cpu.max": "200000 100000"}


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/slurm/job/step", NESTED_V2),
        ("4:memory:/job\n2:cpu,cpuacct:/job\n0::/", V1),
        ("0::/a/b", CONTAINER),
    ],
)
def test_the_tightest_group_sets_the_limits(tmp_path, monkeypatch, memberships, files):
    for name, text in (files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "_cpu_quota", machine._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cores() == 2 and machine.memory_limit() == 2000


def test_a_table_prints_where_output_has_a_narrow_encoding(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", stream)
    print(cn.precis({"σ": np.zeros(9), "é": np.arange(9.0)}), flush=True)
    text = stream.buffer.getvalue().decode("cp1252")
    assert "\\u03c3" in text and "é" in text and "#" in text
