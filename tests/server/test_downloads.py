"""-hf, -mu and their kin, against a hub on loopback."""

import contextlib
import hashlib
import os
import pty
import re
import shlex
import shutil
import ssl
import subprocess
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import gguf
import pytest

from tools.replay.server import Server

from .harness import PATIENCE_S, PICO, PROGRAM, chat, fetch, user, wait_until
from .mock_hub import Hub, Site, variables_of_the_machine
from .mock_proxy import Proxy

REPO = "someone/pico-GGUF"
TOKEN = "hf_" + "s3cret" * 6
MODEL = PICO.read_bytes()
JUNK = bytes(range(251)) * 400  # downloads as well as a model does, and then fails to load at once
PLACES = ("LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch) -> Path:
    for name in (*PLACES, *variables_of_the_machine()):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def hub(cache, monkeypatch) -> Iterator[Hub]:
    with Site() as store, Hub(store) as hub:
        monkeypatch.setenv("MODEL_ENDPOINT", hub.url)
        yield hub


@pytest.fixture
def proxy() -> Iterator[Proxy]:
    with Proxy() as proxy:
        yield proxy


@pytest.fixture
def fast_clock(preload) -> None:
    """The program's steady clock runs 100 times as fast, and so its pauses pass."""
    preload("""
        #include <dlfcn.h>
        #include <time.h>
        static struct timespec scaled(struct timespec time, int times, int over) {
            __int128 ns = ((__int128)time.tv_sec * 1000000000 + time.tv_nsec) * times / over;
            return (struct timespec){ns / 1000000000, ns % 1000000000};
        }
        int clock_gettime(clockid_t clock, struct timespec* now) {
            int status = ((int (*)(clockid_t, void*))dlsym(RTLD_NEXT, "clock_gettime"))(clock, now);
            if (clock == CLOCK_MONOTONIC) *now = scaled(*now, 100, 1);
            return status;
        }
        int pthread_cond_clockwait(void* condition, void* mutex, clockid_t clock, const struct timespec* end) {
            struct timespec real = clock == CLOCK_MONOTONIC ? scaled(*end, 1, 100) : *end;
            int (*wait)(void*, void*, clockid_t, void*) = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
            return wait(condition, mutex, clock, &real);
        }
    """)


@pytest.fixture
def secure_site(tmp_path) -> Iterator[tuple[Site, Path]]:
    """A site with HTTPS, and its certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Site(tls) as site:
        site.files["/a.gguf"] = JUNK
        yield site, certificate


def serve(*flags: object, program: Path = PROGRAM) -> Server:
    return Server(shlex.join(map(str, (program, "-t", 1, "-c", 256, *flags))))


def command(*flags: object) -> list[str]:
    return [str(word) for word in (PROGRAM, "--port", 0, *flags)]


def fail(*flags: object) -> str:
    result = subprocess.run(command(*flags), capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1, result.stderr
    return result.stderr


def download(*flags: object) -> Path:
    """Returns the file that the program went on to load, which must be no model."""
    log = fail(*flags)
    assert "cannot load the model " in log, log
    return Path(log.rpartition("cannot load the model ")[2].partition(":")[0].strip())


@contextlib.contextmanager
def stalled(site: Site, cache: Path, *flags: object) -> Iterator[None]:
    """A download hangs after 1,000 bytes, and is killed when the block ends."""
    site.cuts, site.stalls = [1000], True
    with subprocess.Popen(command(*flags), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: [path.stat().st_size for path in cache.rglob("*.downloadInProgress")] == [1000])
            yield
        finally:
            process.kill()


def kill_midway(site: Site, cache: Path, *flags: object) -> Path:
    with stalled(site, cache, *flags):
        site.seen.clear()
    return next(cache.rglob("*.downloadInProgress"))


def ranges(site: Site) -> list[str | None]:
    return [request.range for request in site.downloads()]


def pauses(log: str) -> list[int]:
    return [int(seconds) for seconds in re.findall(r"trying again in (\d+) s", log)]


def contents(folder: Path) -> dict[str, object]:
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes() for path in files
    }


def name_of(server: Server) -> str:
    return fetch(server, "/v1/models")[1]["data"][0]["id"]


def cache_list(program: Path = PROGRAM) -> str:
    return subprocess.run([program, "-cl"], capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout


def split_model(folder: Path) -> dict[str, bytes]:
    reader = gguf.GGUFReader(PICO)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(folder / "pico-Q8_0.gguf", architecture, split_max_tensors=len(reader.tensors) // 2 + 1)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types[:2])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.gguf"))}


# Beside llama-server


def test_each_program_finds_what_the_other_fetched(hub, cache, peer, tmp_path):
    parts = {f"Q8_0/{name}": data for name, data in split_model(tmp_path).items()}
    hub.publish(REPO, {"pico-Q2_K.gguf": JUNK, **parts})
    flags = ("-hf", f"{REPO}:q8_0")
    results = []
    for first, second in ((peer, PROGRAM), (PROGRAM, peer)):
        with serve(*flags, program=first) as server:
            reply = chat(server, [user("Hello")])["choices"][0]["message"]["content"]
            results.append((name_of(server), reply, contents(cache), cache_list(first)))
        assert len(parts) == 2 and hub.fetched() == list(parts)
        hub.seen.clear()
        with serve(*flags, "--offline", program=second):
            assert not hub.seen
        with serve(*flags, program=second):
            assert hub.seen and not hub.fetched()
        shutil.rmtree(cache)
    assert results[0] == results[1]


def test_each_program_finds_what_the_other_fetched_from_a_url(hub, cache, peer):
    hub.store.files["/pico.gguf"] = MODEL
    flags = ("-mu", f"{hub.store.url}/pico.gguf", "-m", cache / "mine.gguf")
    for first, second in ((peer, PROGRAM), (PROGRAM, peer)):
        hub.store.seen.clear()
        for program in (first, second):
            with serve(*flags, program=program):
                assert len(hub.store.downloads()) == 1
        assert sorted(contents(cache)) == ["mine.gguf", "mine.gguf.etag"]
        shutil.rmtree(cache)


CHOICES = [
    ("", ["a-Q2_K", "a-Q8_0", "a-q4_k_m"], ["a-q4_k_m"]),
    ("", ["a-Q4_0", "a-Q8_0"], ["a-Q8_0"]),
    ("", ["imatrix", "mtp-a-Q4_K_M", "x-F16", "y-Q4_0"], ["x-F16"]),
    (":q4_k", ["a-Q4_K_M", "a.Q4_K"], ["a.Q4_K"]),
    (":Q4_K_XL", ["a-Q4_K_M", "a-UD-Q4_K_XL"], ["a-UD-Q4_K_XL"]),
    (":Q8_0", ["mmproj-F32", "mmproj-Q8_0", "z-Q8_0"], ["mmproj-Q8_0", "z-Q8_0"]),
    (":Q8_0", ["b/a-Q8_0", "b/mmproj-F32", "c/mmproj-Q8_0", "mmproj-Q8_0"], ["b/a-Q8_0", "b/mmproj-F32"]),
]


@pytest.mark.parametrize(("tag", "offered", "taken"), CHOICES)
def test_files_are_chosen_as_llama_server_chooses_them(hub, cache, peer, tag, offered, taken):
    hub.publish(REPO, {f"{name}.gguf": name.encode() for name in offered})
    for program in (PROGRAM, peer):
        subprocess.run([program, "--port", "0", "-hf", REPO + tag], capture_output=True, timeout=PATIENCE_S)
        assert hub.fetched() == [f"{name}.gguf" for name in taken], program
        hub.seen.clear()
        shutil.rmtree(cache)


# The flags


def test_a_model_and_its_draft_model_are_served_under_the_alias_given(hub):
    hub.publish(REPO, {"pico.gguf": MODEL, "pico-Q4_K_M.gguf": JUNK, "mmproj-F16.gguf": b"eyes"})
    hub.publish("someone/small", {"a-Q4_K_M.gguf": JUNK, "b.gguf": MODEL, "mmproj-F16.gguf": b"eyes"})
    flags = ("-hf", REPO, "-hff", "pico.gguf", "--no-mmproj", "-hfd", "someone/small", "-md", "b.gguf", "-a", "mine")
    with serve(*flags) as server:
        assert name_of(server) == "mine"
        assert chat(server, [user("Hello")])["usage"]["completion_tokens"] == 2
    assert hub.fetched() == ["b.gguf", "pico.gguf"]


def test_what_is_named_twice_gets_a_warning(hub):
    hub.publish(REPO, {"a.gguf": JUNK})
    log = fail("-hf", REPO, "-m", PICO, "-hfd", "someone/small", "-md", PICO)
    assert "-m is not used" in log and "--hf-repo-draft is not used" in log
    assert hub.fetched() == ["a.gguf"]


def test_a_projector_url_replaces_the_repositorys(hub, cache):
    hub.publish(REPO, {"a.gguf": JUNK, "mmproj-F16.gguf": b"eyes"})
    hub.store.files["/other.gguf"] = b"other eyes"
    download("-hf", REPO, "-mmu", f"{hub.store.url}/other.gguf")
    assert hub.fetched() == ["a.gguf"]
    assert (cache / "other.gguf").read_bytes() == b"other eyes"


def test_the_first_variable_that_is_set_names_the_cache(hub, tmp_path, monkeypatch):
    hub.publish(REPO, {"a.gguf": JUNK})
    monkeypatch.delenv("MODEL_ENDPOINT")
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    for name in PLACES:
        monkeypatch.setenv(name, str(tmp_path / name))
    for name, below in zip(PLACES, ("", "", "", "hub", "huggingface/hub", ".cache/huggingface/hub"), strict=True):
        assert download("-hf", REPO).parents[2] == tmp_path / name / below / "models--someone--pico-GGUF"
        monkeypatch.setenv(name, "")


def test_a_long_listing_and_odd_characters_in_a_name(hub):
    name = "ü 100%/a+b #1?-Q4_K_M.gguf"
    hub.publish(REPO, {"a-Q2_K.gguf": b"a", "b-Q3_K.gguf": b"b", "README.md": b"c", name: JUNK})
    hub.page_size = 2
    assert download("-hf", REPO).read_bytes() == JUNK
    (request,) = hub.store.seen
    assert urllib.parse.parse_qs(urllib.parse.urlsplit(request.target).query) == {"sign": ["a+b~= c;' d"]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("-hf", f"{REPO}:Q5_0"), "no quant Q5_0, but these: a-Q2_K.gguf, b-Q8_0-00001-of-00002.gguf"),
        (("-hf", REPO, "-hff", "c.gguf"), "no file c.gguf, but these: a-Q2_K.gguf"),
        (("-hf", f"{REPO}:Q8_0"), "lacks the part b-Q8_0-00002-of-00002.gguf"),
        (("-hf", "someone/else"), "answered 404"),
        (("-hf", "someone/page"), "did not answer as a model hub does"),
        (("-hf", "../pico"), "write USER/MODEL"),
        (("-hf", REPO, "--offline"), "is not in the cache"),
        (("-mu", "pico.gguf"), "must begin with http"),
        (("-dr", "gemma3"), "name the model with -hf"),
        (("--gpt-oss-20b-default",), "write -hf ggml-org/gpt-oss-20b-GGUF"),
    ],
)
def test_errors_name_the_cause(hub, cache, flags, cause):
    hub.publish(REPO, {"a-Q2_K.gguf": b"a", "b-Q8_0-00001-of-00002.gguf": b"b"})
    hub.files["/api/models/someone/page/refs"] = b"<html>"
    assert cause in fail(*flags)
    assert not cache.exists()


# What is cached


def test_the_cache_serves_when_the_hub_fails_or_is_gone(hub, fast_clock, monkeypatch):
    hub.publish(REPO, {"a-Q8_0.gguf": JUNK})
    model = download("-hf", REPO)
    hub.status, hub.seen = 503, []
    assert download("-hf", REPO) == model and len(hub.seen) == 1
    with Site() as gone:
        monkeypatch.setenv("MODEL_ENDPOINT", gone.url)
    assert download("-hf", REPO) == model
    assert "cannot get" in fail("-hf", f"{REPO}:Q2_K")


def test_a_new_commit_fetches_only_what_changed_and_hides_nothing(hub, cache):
    files = {"a-Q2_K.gguf": b"two", "a-Q8_0.gguf": JUNK}
    hub.publish(REPO, files)
    small, old = download("-hf", f"{REPO}:Q2_K"), download("-hf", REPO)
    hub.seen.clear()
    hub.publish(REPO, {**files, "README.md": b"new"})
    assert download("-hf", REPO).resolve() == old.resolve() and not hub.fetched()

    hub.publish(REPO, {**files, "a-Q8_0.gguf": JUNK[::-1]})
    kill_midway(hub.store, cache, "-hf", REPO)
    assert download("-hf", REPO, "--offline").read_bytes() == JUNK
    assert download("-hf", REPO).read_bytes() == JUNK[::-1]
    assert download("-hf", REPO, "--offline").read_bytes() == JUNK[::-1]
    assert download("-hf", f"{REPO}:Q2_K", "--offline") == small
    assert cache_list() == f"number of models in cache: 2\n   1. {REPO}:Q2_K\n   2. {REPO}:Q8_0\n"


def test_a_cached_file_that_was_cut_short_is_fetched_again(hub):
    hub.publish(REPO, {"a.gguf": JUNK})
    os.truncate(download("-hf", REPO), 10)
    assert download("-hf", REPO).read_bytes() == JUNK


def test_a_url_is_fetched_again_only_when_its_file_changes(hub, tmp_path, monkeypatch):
    monkeypatch.delenv("LLAMA_CACHE")
    site = hub.store
    site.files["/x/a.gguf"] = JUNK
    flags = ("-mu", f"{site.url}/x/a.gguf?download=true")
    assert "has not been downloaded" in fail(*flags, "--offline")
    assert download(*flags) == download(*flags) == tmp_path / "home/.cache/llama.cpp/a.gguf"
    site.files["/x/a.gguf"] = JUNK[::-1]
    assert download(*flags, "--offline").read_bytes() == JUNK
    assert len(site.downloads()) == 1
    assert download(*flags).read_bytes() == JUNK[::-1]
    site.status = 500
    assert download(*flags).read_bytes() == JUNK[::-1]


def test_a_url_brings_all_parts_through_relative_redirects(hub, tmp_path):
    for name, data in split_model(tmp_path).items():
        hub.store.redirects |= {f"/{name}": f"/x/{name}", f"/x/{name}": f"y/{name}"}
        hub.store.files[f"/x/y/{name}"] = data
    with serve("-mu", f"{hub.store.url}/pico-Q8_0-00001-of-00002.gguf?from=a/b") as server:
        assert chat(server, [user("Hello")])["usage"]["completion_tokens"] == 2


def test_a_url_does_not_overwrite_a_file_of_the_users(hub, tmp_path):
    hub.store.files["/a.gguf"] = JUNK
    (tmp_path / "mine.gguf").write_bytes(b"mine")
    assert "move it away" in fail("-mu", f"{hub.store.url}/a.gguf", "-m", tmp_path / "mine.gguf")
    assert (tmp_path / "mine.gguf").read_bytes() == b"mine"


# Interruptions


def test_dropped_connections_are_resumed(hub):
    hub.publish(REPO, {"a.gguf": JUNK})
    hub.store.cuts = [100] * 4
    assert download("-hf", REPO).read_bytes() == JUNK
    assert ranges(hub.store) == [None, "bytes=100-", "bytes=200-", "bytes=300-", "bytes=400-"]


@pytest.mark.parametrize(
    ("left", "honours_ranges", "asked"),
    [
        (JUNK[:1000], True, ["bytes=1000-"]),
        (JUNK[:1000], False, ["bytes=1000-"]),
        (JUNK, True, []),
        (b"damaged", True, ["bytes=7-", None]),
        (JUNK + b"!", True, [f"bytes={len(JUNK) + 1}-", None]),
    ],
    ids=["part", "no ranges", "whole", "damaged", "too long"],
)
def test_the_next_start_resumes_a_killed_download(hub, cache, left, honours_ranges, asked):
    hub.publish(REPO, {"a.gguf": JUNK})
    kill_midway(hub.store, cache, "-hf", REPO).write_bytes(left)
    assert not list(cache.rglob("a.gguf"))
    hub.store.honours_ranges = honours_ranges
    assert download("-hf", REPO).read_bytes() == JUNK
    assert ranges(hub.store) == asked
    assert [path.name for path in cache.glob("*/blobs/*")] == [hashlib.sha256(JUNK).hexdigest()]


@pytest.mark.parametrize(
    ("lacks", "later", "asked"),
    [
        ("nothing", JUNK, ["bytes=1000-"]),
        ("nothing", JUNK[::-1], ["bytes=1000-"]),
        ("conditions", JUNK[::-1], ["bytes=1000-", None]),
        ("tags", JUNK[::-1], [None]),
    ],
    ids=["same", "changed", "no If-Range", "no ETag"],
)
def test_a_url_is_resumed_only_if_its_file_is_the_same(hub, cache, lacks, later, asked):
    site = hub.store
    site.honours_conditions, site.gives_tags = lacks != "conditions", lacks != "tags"
    site.files["/a.gguf"] = JUNK
    kill_midway(site, cache, "-mu", f"{site.url}/a.gguf")
    site.files["/a.gguf"] = later
    assert download("-mu", f"{site.url}/a.gguf").read_bytes() == later
    assert ranges(site) == asked


def test_a_second_program_waits_for_the_first_and_takes_over(hub, cache):
    hub.publish(REPO, {"a.gguf": JUNK})
    with stalled(hub.store, cache, "-hf", REPO):
        second = subprocess.Popen(command("-hf", REPO), stderr=subprocess.PIPE, text=True)
        assert any("waiting for another download" in line for line in second.stderr)
    second.communicate(timeout=PATIENCE_S)
    assert next(cache.rglob("a.gguf")).read_bytes() == JUNK
    assert ranges(hub.store) == [None, "bytes=1000-"]


@pytest.mark.parametrize(
    ("sent", "cause"), [(JUNK[::-1], "its SHA-256 is"), (JUNK[:9], "offers 9")], ids=["hash", "size"]
)
def test_a_wrong_file_is_not_kept(hub, cache, sent, cause):
    hub.publish(REPO, {"a.gguf": JUNK})
    hub.store.files = dict.fromkeys(hub.store.files, sent)
    assert cause in fail("-hf", REPO)
    assert not any(contents(cache).values())


# Guards


def test_only_the_hub_gets_the_token(hub):
    hub.publish(REPO, {"a.gguf": JUNK})
    hub.token = TOKEN
    assert "401 Unauthorized: the name is wrong, or it needs a token" in fail("-hf", REPO)
    log = fail("-hf", REPO, "-hft", TOKEN + "x")
    assert "the token is wrong" in log and TOKEN not in log
    hub.store.files["/b.gguf"] = b"b"
    assert download("-hf", REPO, "-hft", TOKEN + "\r\n", "-mmu", f"{hub.store.url}/b.gguf").read_bytes() == JUNK
    assert [request.authorization for request in hub.store.seen] == [None, None]


def test_a_urls_password_and_query_are_sent_but_not_logged(hub):
    log = fail("-mu", hub.store.url.replace("//", "//me:s3cret@") + "/a.gguf?key=s3cret")
    assert "404" in log and "s3cret" not in log
    assert [(seen.target, seen.authorization) for seen in hub.store.seen] == [
        ("/a.gguf?key=s3cret", "Basic bWU6czNjcmV0")
    ]


def test_names_that_leave_the_cache_are_refused(hub, tmp_path):
    names = ("../../../../a.gguf", f"{tmp_path}/a.gguf", "..\\a.gguf", "C:a.gguf")
    hub.publish(REPO, dict.fromkeys(names, JUNK))
    assert fail("-hf", REPO).count("could leave the cache") == len(names)
    assert "does not end in a name" in fail("-mu", f"{hub.store.url}/..")
    assert not hub.store.seen and not list(tmp_path.rglob("*.gguf"))


def test_a_circle_of_redirects_ends(hub):
    hub.store.redirects["/a.gguf"] = "/a.gguf"
    assert "too many redirects" in fail("-mu", f"{hub.store.url}/a.gguf")


def test_https_needs_a_trusted_certificate_and_stays_encrypted(hub, secure_site, monkeypatch):
    site, certificate = secure_site
    site.redirects["/b.gguf"] = f"{hub.store.url}/b.gguf"
    assert "verification failed" in fail("-mu", f"{site.url}/a.gguf")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert download("-mu", f"{site.url}/a.gguf").read_bytes() == JUNK
    assert "not encrypted" in fail("-mu", f"{site.url}/b.gguf")


# Busy and failing servers


def test_a_request_is_tried_six_times_with_growing_pauses(hub, fast_clock):
    hub.publish(REPO, {"a.gguf": JUNK})
    for site in (hub, hub.store):
        site.refusals = [(status, {}) for status in (500, 502, 503, 504, 408, 429)]
        log = fail("-hf", REPO)
        assert pauses(log) == [1, 2, 4, 8, 8] and len(site.seen) == 6
        assert "answered 429" in log.splitlines()[-1]


def test_a_wait_that_the_server_asks_for_is_kept(hub, fast_clock):
    hub.publish(REPO, {"a.gguf": JUNK})
    hub.refusals = [(429, {"Retry-After": "20"}), (429, {"ratelimit": '"api";r=0;t=15', "Retry-After": "2"})]
    hub.store.refusals = [(429, {"RateLimit": '"resolvers";r=10;t=55'}), (503, {"Retry-After": "7"})]
    hub.store.refusals += [(429, {"Retry-After": "Fri, 01 Jan 2027 00:00:00 GMT"})]
    start = time.monotonic()
    log = fail("-hf", REPO)
    assert pauses(log) == [21, 16, 1, 8, 4] and time.monotonic() - start > 0.5
    assert "cannot load the model" in log


@pytest.mark.parametrize("waits_for", ["the hub's limit", "a proxy's tunnel"])
def test_a_signal_ends_a_wait(hub, proxy, monkeypatch, waits_for):
    hub.refusals, proxy.stalls = [(429, {"Retry-After": "3600"})], True
    if waits_for == "a proxy's tunnel":
        monkeypatch.setenv("MODEL_ENDPOINT", hub.url.replace("http", "https"))
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    with subprocess.Popen(command("-hf", REPO), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: hub.seen or proxy.seen)
            process.terminate()
            assert process.wait(timeout=5) == 0  # After 9.5 s it would be ended by force.
        finally:
            process.kill()


@pytest.mark.parametrize("trouble", ["down", "busy", "damaged", "renamed"])
def test_a_failed_update_leaves_the_older_copy_in_use(hub, fast_clock, trouble):
    hub.publish(REPO, {"a-Q8_0.gguf": JUNK})
    older = download("-hf", f"{REPO}:Q8_0")
    hub.publish(REPO, {"a-Q6_K.gguf" if trouble == "renamed" else "a-Q8_0.gguf": JUNK[::-1]})
    hub.store.files = dict.fromkeys(hub.store.files, JUNK)
    hub.store.refusals = {"down": [(500, {})] * 6, "busy": [(429, {"Retry-After": "3600"})]}.get(trouble, [])
    log = fail("-hf", f"{REPO}:Q8_0")
    assert "using the cached a-Q8_0.gguf" in log and f"cannot load the model {older}" in log


def test_a_copy_that_is_not_whole_is_no_fallback(hub):
    hub.publish(REPO, {"a.gguf": JUNK})
    os.truncate(download("-hf", REPO), 10)
    hub.store.status = 404
    log = fail("-hf", REPO)
    assert "answered 404" in log and "using the cached" not in log


def test_a_urls_failed_update_leaves_the_older_file_in_use_but_mixes_no_parts(hub, cache):
    names = [f"/a-0000{number}-of-00002.gguf" for number in (1, 2)]
    site, flags = hub.store, ("-mu", hub.store.url + names[0])
    site.files = dict.fromkeys(names, JUNK)
    older = download(*flags)
    site.files = dict.fromkeys(names, JUNK[::-1])
    changed = (200, {"ETag": '"new"'})
    site.refusals = [changed, changed, (404, {})]  # It asks for the version before its turn, and again in it.
    assert download(*flags) == older and older.read_bytes() == JUNK
    (cache / f"{names[1][1:]}.downloadInProgress").mkdir()  # The second part cannot be written.
    log = fail(*flags)
    assert "cannot write" in log and "using the older" not in log


# Hugging Face's variables


def test_the_offline_variables_keep_the_hub_unasked(hub, monkeypatch):
    hub.publish(REPO, {"a.gguf": JUNK})
    monkeypatch.setenv("TRANSFORMERS_OFFLINE", "yes")
    assert f"TRANSFORMERS_OFFLINE: {REPO} is not in the cache" in fail("-hf", REPO)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    model = download("-hf", REPO)
    hub.seen.clear()
    for value in ("1", "On", "TRUE"):
        monkeypatch.setenv("HF_HUB_OFFLINE", value)
        assert download("-hf", REPO) == model and not hub.seen


def test_the_token_comes_from_the_first_place_that_has_one(hub, tmp_path, monkeypatch):
    def sent(*flags: str) -> set[str | None]:
        hub.seen.clear()
        download("-hf", REPO, *flags)
        return {request.authorization for request in hub.seen}

    hub.publish(REPO, {"a.gguf": JUNK})
    files = [("HOME", "home", "home/.cache/huggingface/token"), ("XDG_CACHE_HOME", "x", "x/huggingface/token")]
    files += [("HF_HOME", "hf", "hf/token"), ("HF_TOKEN_PATH", "mine", "mine")]
    for variable, value, file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_bytes(f"\ufeff{variable}\r\n".encode())
        monkeypatch.setenv(variable, str(tmp_path / value))
        assert sent() == {f"Bearer {variable}"}
    monkeypatch.setenv("HF_TOKEN_PATH", "~/.cache/huggingface/token")
    assert sent() == {"Bearer HOME"}
    for variable in ("HUGGING_FACE_HUB_TOKEN", "HF_TOKEN"):
        monkeypatch.setenv(variable, variable)
        assert sent() == {f"Bearer {variable}"}
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert sent() == {None} and sent("-hft", "flag") == {"Bearer flag"}
    assert [request.authorization for request in hub.store.seen] == [None]


# Proxies


def test_a_download_goes_through_the_proxy_with_its_password(hub, proxy, monkeypatch):
    hub.publish(REPO, {"a.gguf": JUNK})
    proxy.password = "Basic bWU6czNjcmV0QA=="
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:s3cret@"))
    log = fail("-hf", REPO)
    assert "the proxy of HTTP_PROXY: the proxy answered 407" in log and "s3cret" not in log
    proxy.seen.clear()
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "me:s3cret%40@") + "/")
    assert download("-hf", REPO).read_bytes() == JUNK
    assert len(proxy.seen) == len(hub.seen) + len(hub.store.seen) == 4


def test_a_tunnel_keeps_the_token_from_the_proxy_and_its_password_from_the_hub(secure_site, proxy, monkeypatch):
    site, certificate = secure_site
    flags = ("-mu", f"{site.url}/a.gguf", "-hft", TOKEN)
    monkeypatch.setenv("MODEL_ENDPOINT", site.url)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me@"))
    proxy.password, proxy.refusals = "Basic bWU6", [(403, {})]
    assert "the proxy answered 403" in fail(*flags)
    assert "verification failed" in fail(*flags)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert download(*flags).read_bytes() == JUNK
    assert [(seen.method, seen.authorization) for seen in proxy.seen] == [("CONNECT", None)] * 3
    assert [(seen.authorization, seen.proxy_authorization) for seen in site.seen] == [(f"Bearer {TOKEN}", None)]


def test_the_variables_choose_between_the_proxy_and_the_direct_way(hub, proxy, monkeypatch):
    port = urllib.parse.urlsplit(hub.url).port

    def is_proxied(host: str, **variables: str) -> bool:
        proxy.seen.clear()
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            assert "answered 404" in fail("-mu", f"http://{host}:{port}/a.gguf")
        return bool(proxy.seen)

    assert not is_proxied("localhost", HTTPS_PROXY=proxy.url)
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    assert "ALL_PROXY must name an http:// proxy" in fail("-hf", REPO)
    monkeypatch.setenv("all_proxy", proxy.url)
    for exempt in ("*", "a.test, LocalHost", f"localhost:{port}", "::1,http://localhost"):
        assert not is_proxied("localhost", NO_PROXY=exempt), exempt
    assert is_proxied("localhost", no_proxy="host,.localhost,localhost:1,https://localhost,,", NO_PROXY="*")
    for exempt in ("127.0.0.1", "0.0.1", "*.0.1"):  # The last two stand in for a domain.
        assert not is_proxied("127.0.0.1", no_proxy=exempt), exempt


# Progress


def test_a_log_gets_a_few_plain_lines(hub):
    hub.publish(REPO, {"a.gguf": JUNK * 10})
    lines = [line.partition(": ")[2] for line in fail("-hf", REPO).splitlines() if "info" in line and "a.gguf" in line]
    assert lines[0] == "downloading a.gguf, 980 KiB" and lines[-2] == "a.gguf: 100%" and len(lines) == 6


def test_a_terminal_gets_a_bar(hub, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    hub.publish(REPO, {"a.gguf": JUNK * 10})
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command("-hf", REPO), stderr=terminal), os.fdopen(screen, "rb", buffering=0) as reader:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal says that the program has ended
            while data := reader.read(4096):
                shown += data
    assert b"\rdownload [" + b" " * 30 + b"]" in shown
    assert b"\rdownload [" + b"#" * 30 + b"] 100%" in shown


def test_downloaded_models_are_served_by_name_without_a_key_for_their_file(hub, tmp_path):
    hub.publish(REPO, {"pico-Q8_0.gguf": MODEL})
    with serve("-hf", REPO):
        name = f"{REPO}:Q8_0"
    preset = tmp_path / "models.ini"
    preset.write_text(f"[{name}]\ntemp = 0\n")
    for flags in (("--models-preset", preset), ()):
        with serve(*flags) as server:
            assert [model["id"] for model in fetch(server, "/v1/models")[1]["data"]] == [name]
            assert server.post("/api/show", {"model": name})["model_info"]["general.parameter_count"] > 0
            assert chat(server, [user("Hello")], model=name)["usage"]["completion_tokens"] == 2
