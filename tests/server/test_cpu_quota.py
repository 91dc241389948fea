"""Default threads follow the CPU quota and the affinity mask. The server reads both from files of the test's."""

from pathlib import Path

import pytest

from tools.models.make_projector import write_projector

from .harness import chat, serve, user
from .pictures import image, picture, text

# A machine that allows this process six CPUs.
MACHINE = """
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
static FILE* open_instead(const char* path, const char* mode) {
    FILE* (*real)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen64");
    char moved[4096];
    int is_moved = strncmp(path, "/sys/", 5) == 0 || strcmp(path, "/proc/self/cgroup") == 0;
    snprintf(moved, sizeof moved, "%s%s", is_moved ? "ROOT" : "", path);
    return real(moved, mode);
}
FILE* fopen(const char* path, const char* mode) { return open_instead(path, mode); }
FILE* fopen64(const char* path, const char* mode) { return open_instead(path, mode); }
int sched_getaffinity(pid_t process, size_t size, cpu_set_t* cpus) {
    CPU_ZERO_S(size, cpus);
    for (int cpu = 0; cpu < 6; ++cpu) CPU_SET_S(cpu, size, cpus);
    return 0;
}
// Notes the size of each team of threads that computes.
void GOMP_parallel(void (*work)(void*), void* data, unsigned threads, unsigned flags) {
    void (*real)(void (*)(void*), void*, unsigned, unsigned) = dlsym(dlopen("libgomp.so.1", RTLD_NOW), "GOMP_parallel");
    FILE* teams = fopen("ROOT/teams", "a");
    fprintf(teams, "%u\\n", threads);
    fclose(teams);
    real(work, data, threads, flags);
}
"""


def v2(own, above="max 100000"):
    return {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/cpu.max": above, "sys/fs/cgroup/a/b/cpu.max": own}


def v1(quota):
    """As Docker mounts it: the container's group is the root."""
    return {
        "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": f"{quota}\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "50000\n",
    }


SIBLINGS = {f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings": f"{3 << (cpu & 6):x}" for cpu in range(6)}
CASES = {
    "no quota and no topology": (v2("max 100000"), (), 6),
    "a part of a CPU counts as one": (v2("250000 100000"), (), 3),
    "a smaller quota above": (v2("500000 100000", above="40000 10000"), (), 4),
    "less than one CPU": (v2("10000 100000"), (), 1),
    "fewer cores than quota": (v2("500000 100000") | SIBLINGS, (), 3),
    "version 1": (v1(200000), (), 4),
    "version 1 without a quota": (v1(-1), (), 6),
    "the flag wins": (v2("100000 100000"), ("-t", 3), 3),
}


@pytest.mark.parametrize(("files", "flags", "threads"), CASES.values(), ids=CASES)
def test_the_model_and_its_projector_take_as_many_threads_as_can_run(
    lean_model, preload, monkeypatch, tmp_path: Path, files, flags, threads
):
    model = lean_model("qwen35")
    write_projector(model, tmp_path / "projector.gguf")
    for name, content in {**files, "teams": "1\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    preload(MACHINE.replace("ROOT", str(tmp_path)))
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # The real machine may have fewer CPUs.
    with serve(model, "--mmproj", tmp_path / "projector.gguf", "--no-warmup", "-t", -1, *flags) as server:
        chat(server, [user([image(picture(0)), text("?")])])
    assert set(map(int, (tmp_path / "teams").read_text().split())) == {1, threads}
