"""On a server without keys, other sites and clients that come by another name are served, and kept apart."""

import contextlib
import http.client
import json
import signal
import socket

import pytest

from .harness import (
    CHAT,
    CHEAP_SPLITS,
    PATIENCE_S,
    PICO,
    RESPONSES,
    assistant,
    serve,
    tool,
    user,
    words,
)
from .test_http import started

LOCAL = {}
SITE = {"Origin": "https://one.test"}
NAMED = {"Host": "llm.test:8080"}
OPAQUE = {"Origin": "null"}
# No two of these share anything. {port} stands for the server's.
GUESTS = {
    "a site": SITE,
    "another site": {"Origin": "https://two.test"},
    "that site without TLS": {"Origin": "http://two.test"},
    "another port": {"Origin": "http://127.0.0.1:3000"},
    "another loopback name": {"Origin": "http://localhost:{port}"},
    "an extension": {"Origin": "chrome-extension://abc"},
    "a name": NAMED,
    "a site that calls that name": {**NAMED, **SITE},
    "a rebound name": {"Host": "rebound.test:{port}", "Origin": "http://rebound.test:{port}"},
    "a name that begins like a local one": {"Host": "127.0.0.1.rebound.test"},
    "an address on the LAN": {"Host": "192.0.2.1:8080"},
    "a proxy's client": {"X-Forwarded-For": "192.0.2.1"},
    "that proxy's other client": {"X-Forwarded-For": "192.0.2.2"},
    "one that claims to be the first": {"X-Forwarded-For": "192.0.2.1, 192.0.2.2"},
    "a proxy's client that names a site": {"Via": "1.1 proxy", **SITE},
    "a proxy's name": {"X-Forwarded-Host": "llm.test"},
}
# The server sees a client at 127.0.0.N as one at 10.0.0.N.
PEERS_ON_A_LAN = """
#include <dlfcn.h>
int getpeername(int socket, unsigned char* address, unsigned* size) {
    const int status = ((__typeof__(&getpeername))dlsym(RTLD_NEXT, "getpeername"))(socket, address, size);
    if (status == 0 && address[4] == 127) address[4] = 10;
    return status;
}
"""
guests = pytest.mark.parametrize("guest", [SITE, NAMED, OPAQUE], ids=["site", "name", "opaque"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("slots")


@pytest.fixture(scope="module")
def server(folder):
    with serve(PICO, *CHEAP_SPLITS, "--metrics", "--slot-save-path", folder, "-np", 1) as running:
        yield running


def exchange(connection, headers, path, body=None):
    with contextlib.closing(connection):
        headers = {name: value.format(port=connection.port) for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        with connection.getresponse() as response:
            text = response.read().decode()
    return text if path == "/metrics" else json.loads(text)


def call(server, headers, path, body=None):
    return exchange(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S), headers, path, body)


def question(text, **fields):
    return {"messages": [user(text)], "max_tokens": 1, "temperature": 0, **fields}


def reused(server, headers, text, **fields):
    return call(server, headers, CHAT, question(text, **fields))["timings"]["cache_n"]


@pytest.mark.parametrize("salt", ["", "pepper"])
def test_each_has_a_cache_of_its_own_also_after_a_restart(lean_model, salt):
    everyone = {"local": LOCAL, **GUESTS}
    with serve(lean_model("qwen3"), *CHEAP_SPLITS, "--pin-read-ms", 0) as server:

        def hits(clients):
            return {name: reused(server, headers, words(200), cache_salt=salt) for name, headers in clients.items()}

        assert hits(everyone) == dict.fromkeys(everyone, 0)
        assert min(hits(everyone).values()) >= 200
        server.stop(signal.SIGTERM)
        server.start()
        assert min(hits({name: everyone[name] for name in ("local", "a site", "a name")}).values()) >= 200
        assert hits({"new": {"Origin": "https://three.test"}}) == {"new": 0}


def test_two_machines_that_use_one_name_share_nothing(lean_model, preload):
    def reused_from(address):
        connection = http.client.HTTPConnection("127.0.0.1", server.port, PATIENCE_S, source_address=(address, 0))
        return exchange(connection, NAMED, CHAT, question(words(50)))["timings"]["cache_n"]

    preload(PEERS_ON_A_LAN)
    with serve(lean_model("qwen3"), *CHEAP_SPLITS) as server:
        assert [reused_from(address) >= 50 for address in ("127.0.0.2", "127.0.0.3", "127.0.0.2")] == [
            False,
            False,
            True,
        ]
        assert reused_from("127.0.0.4") == 0


@pytest.mark.parametrize("host", ["127.0.0.1:{port}", "localhost:{port}", "LocalHost", "[::1]:1", "0.0.0.0:{port}"])
def test_every_name_of_this_machine_is_local_and_so_is_the_servers_own_page(server, host):
    reused(server, LOCAL, words(50, host))
    assert reused(server, {"Host": host}, words(50, host)) >= 50
    assert reused(server, {"Host": host, "Origin": f"http://{host}"}, words(50, host)) >= 50


def test_the_page_under_a_name_shares_with_other_clients_of_that_name(server):
    reused(server, NAMED, words(50))
    assert reused(server, {**NAMED, "Origin": "http://llm.test:8080"}, words(50)) >= 50
    behind_tls = {"Host": "llm.test", "Origin": "https://llm.test:8443", "Sec-Fetch-Site": "same-origin"}
    assert reused(server, behind_tls, words(50)) >= 50


def test_a_client_of_a_unix_socket_is_local_unless_it_brings_a_name(tmp_path):
    path = tmp_path / "s.sock"

    def through_socket(host):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        return exchange(connection, {"Host": host}, CHAT, question(words(50)))["timings"]["cache_n"]

    with started(tmp_path, *CHEAP_SPLITS, "--host", f"{path},127.0.0.1") as (_, port, _):
        exchange(http.client.HTTPConnection("127.0.0.1", port), LOCAL, CHAT, question(words(50)))
        assert [through_socket(host) >= 50 for host in ("localhost", str(path), "llm.test")] == [True, True, False]


def test_a_valid_key_is_one_owner_from_anywhere(lean_model):
    key = {"x-api-key": "sesame"}
    with serve(lean_model("qwen3"), *CHEAP_SPLITS, "--api-key", "sesame") as server:
        reused(server, key, words(50))
        assert min(reused(server, key | guest, words(50)) for guest in (SITE, NAMED, OPAQUE)) >= 50


def test_pages_without_an_origin_share_nothing_unless_they_have_a_salt(server):
    assert [reused(server, OPAQUE, words(50)) for _ in range(2)] == [0, 0]
    assert [reused(server, OPAQUE, words(50), cache_salt="mine") >= 50 for _ in range(2)] == [False, True]
    reused(server, LOCAL, words(50))
    assert call(server, {"Sec-Fetch-Site": "cross-site"}, "/cache/tree")["nodes"] == []


@guests
def test_no_route_shows_a_guest_what_others_do(server, guest):
    def look():
        return [call(server, guest, path) for path in ("/cache/requests", "/cache/tree", "/slots", "/metrics")]

    guest = guest if guest is OPAQUE else {name: "idle." + value for name, value in guest.items()}
    before = look()
    for other in (LOCAL, GUESTS["another site"]):
        reused(server, other, words(300, guest))
    assert look() == before
    assert before[0]["requests"] == before[1]["nodes"] == []


def test_a_guest_has_figures_of_its_own(server):
    guest = {"Origin": "https://counted.test"}
    computed = 0
    for seed in range(2):
        reused(server, LOCAL, words(20, seed))
        computed += call(server, guest, CHAT, question(words(20, seed)))["timings"]["prompt_n"]
    assert [record["id"] for record in call(server, guest, "/cache/requests")["requests"]] == [1, 2]
    assert [record["id"] for record in call(server, guest, "/cache/requests?after=1")["requests"]] == [2]
    assert call(server, guest, "/slots")[0]["id_task"] == 2
    assert f"\nllamacpp:prompt_tokens_total {computed}\n" in call(server, guest, "/metrics")


@guests
def test_recall_tells_a_guest_nothing(server, guest):
    asked = question(f"My name is Tester. {words(3, guest)}", max_tokens=100)
    reply = call(server, LOCAL, CHAT, asked)["choices"][0]["message"]
    history = {"messages": [*asked["messages"], assistant(reply["content"])], "add_generation_prompt": False}
    prompts = [call(server, client, "/apply-template", history)["prompt"] for client in (LOCAL, guest)]
    assert [reply["reasoning_content"].strip() in prompt for prompt in prompts] == [True, False]

    tools = [tool(words(4, (guest, number)).replace(" ", "_")) for number in range(2)]
    first = call(server, LOCAL, "/apply-template", question("Hi", tools=tools))
    assert call(server, guest, "/apply-template", question("Hi", tools=tools[::-1])) != first


@guests
def test_a_stored_response_is_found_only_by_its_owner(server, guest):
    request = {"input": "Hello", "max_output_tokens": 1}
    for maker, other in ((LOCAL, guest), (guest, LOCAL)):
        sequel = {**request, "previous_response_id": call(server, maker, RESPONSES, request)["id"]}
        assert call(server, maker, RESPONSES, sequel)["error"] is None
        assert call(server, other, RESPONSES, sequel)["error"]["code"] == "previous_response_not_found"


@guests
def test_a_guest_cannot_take_erase_read_or_overwrite_a_slot_of_others(server, folder, guest):
    def act(client, action, name="chat"):
        return call(server, client, f"/slots/0?action={action}", {"filename": name})

    name = f"chat {words(3, guest)}"
    reused(server, LOCAL, words(100, guest))
    saved = act(LOCAL, "save", name)["n_saved"]
    content = (folder / name).read_bytes()
    assert act(guest, "restore", name) == act(guest, "restore", "absent")
    reused(server, guest, words(30), id_slot=0)
    own = act(guest, "save", name)["n_saved"]
    act(guest, "erase")
    if guest is not OPAQUE:
        assert act(guest, "restore", name)["n_restored"] == own > 30
    assert (folder / name).read_bytes() == content
    assert act(LOCAL, "save", name)["n_saved"] == saved > 100
