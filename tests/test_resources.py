import threading

import numpy  # noqa: F401  loads the BLAS whose threads are counted
import pytest
from threadpoolctl import threadpool_info

from ckn_cli import resources
from ckn_cli.errors import CknError


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "100000 100000", "job/memory.max": "1000", "job/step/memory.max": "max"}),
        (
            "2:cpu,cpuacct:/job\n1:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "1000",
            },
        ),
    ],
)
def test_cgroup_limits_set_the_defaults(membership, files, tmp_path, monkeypatch):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert (resources.available_jobs(), resources.available_memory()) == (1, 750)


def test_workers_get_one_core_and_a_share_of_the_memory():
    def look(_):
        blas = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
        return resources.budget(), max(blas, default=1)

    with resources.limited(2, 1000):
        assert resources.thread_map(look, range(3)) == [(resources.Budget(1, 500), 1)] * 3
        assert set(resources.thread_map(lambda _: threading.get_ident(), range(3), 400)) == {threading.get_ident()}


def test_sizes():
    assert [resources.parse_size(text) for text in ("8G", "512MiB", "1.5 kb")] == [8 << 30, 512 << 20, 1536]
    with pytest.raises(CknError, match="not a size"):
        resources.parse_size("8")


def test_an_address_limit_leaves_room_for_the_libraries_or_is_refused(monkeypatch):
    monkeypatch.setattr(resources.resource, "getrlimit", lambda _: (1000 << 20, -1))
    assert resources.available_memory() == 150 << 20
    monkeypatch.setattr(resources.resource, "getrlimit", lambda _: (400 << 20, -1))
    with pytest.raises(CknError, match="needs 900 MiB"):
        resources.available_memory()
