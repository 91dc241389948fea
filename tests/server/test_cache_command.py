"""`reprise cache`."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from .cache_folder import cache_command, files_in, flip_last_bit
from .harness import MIB, PICO, PROGRAM, chat, serve, user, words


def fill(model, folder, *flags, length=2000):
    with serve(model, "--cache-dir", folder, "--pin-token-ms", 10, *flags) as server:
        usage = chat(server, [user("Rosebud. " + words(length))])["usage"]
        server.stop(signal.SIGTERM)
    return usage["prompt_tokens"]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    return folder, fill(PICO, folder)


@pytest.fixture
def folder(filled, tmp_path):
    return shutil.copytree(filled[0], tmp_path / "cache")


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files_in(folder)}


def rows(folder):
    """The cells of the list's table, without its titles."""
    table = cache_command("list", folder).stdout.partition("\n\n")[0]
    return [re.split(r"  +", line) for line in table.splitlines()[1:]]


def test_list_shows_each_model_and_no_text(filled, folder):
    last_use = int(time.time()) - 3 * 3600 - 100
    for path in files_in(folder):
        os.utime(path, (last_use, last_use))
    states = files_in(folder, "*.span") + files_in(folder, "*.checkpoint")
    size = sum(path.stat().st_size for path in states)

    text = cache_command("list", folder, "--json").stdout
    (model,) = json.loads(text)["models"]
    assert (model["files"], model["bytes"], model["id"]) == (len(states), size, states[0].parent.name)
    assert model["tokens"] == pytest.approx(filled[1], rel=0.2)
    assert model["last_used"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(last_use))
    assert f"file: {PICO}" in model["about"]
    assert json.loads(text)["recall"]["files"] == 2
    assert "Rosebud" not in text

    assert rows(folder) == [
        ["pico.gguf", f"{size / MIB:.3g} MiB", f"{model['tokens']:,}", "3 hours ago", model["id"][:8]],
        ["(recalled replies)", "8 KiB", "3 hours ago"],
    ]


def test_one_model_is_cleared_alone(folder, tmp_path):
    others = files_in(folder, "*.span") + files_in(folder, "*.checkpoint") + files_in(folder, "about")
    namesake = shutil.copy(PICO, tmp_path)
    fill(namesake, folder, length=200)
    fill(namesake, folder, "-ctk", "f32", length=200)
    assert [row[0] for row in rows(folder)[:3]] == [namesake, namesake, str(PICO)]

    before = contents(folder)
    for word in ("pico.gguf", "", rows(folder)[0][4][:1], namesake + "x"):
        result = cache_command("clear", folder, word)
        assert (result.returncode, f"nothing is stored for '{word}'" in result.stderr) == (1, True)
    assert f"did you mean {namesake}?" in result.stderr
    assert contents(folder) == before

    again = shutil.copytree(folder, tmp_path / "again")
    newest, older = (row[4] for row in rows(folder)[:2])
    assert cache_command("clear", again, newest).returncode == 0
    assert older in [row[-1] for row in rows(again)] and newest not in [row[-1] for row in rows(again)]

    (tmp_path / PICO.name).unlink()
    assert [row[-1].startswith("stale") for row in rows(folder)[:3]] == [True, True, False]
    assert cache_command("clear", folder, namesake).returncode == 0
    kept = {*others, *(path for path in before if path.suffix in (".value", ".check", ".kernels"))}
    assert contents(folder) == {path: before[path] for path in kept}


@pytest.mark.parametrize("pattern", ["*.span", "*.checkpoint", "*.value", "about"])
def test_verify_names_damage_and_prune_removes_just_that(folder, pattern):
    assert cache_command("verify", folder).returncode == 0
    victim = files_in(folder, pattern)[0]
    flip_last_bit(victim)
    before = contents(folder)
    result = cache_command("verify", folder)
    assert (result.returncode, re.findall(r"damaged: (\S+):", result.stdout)) == (1, [str(victim)])
    assert contents(folder) == before

    victim.with_name(victim.name + ".tmp-abcdef").write_text("abandoned")
    assert cache_command("prune", folder).returncode == 0
    assert set(files_in(folder)) == set(before) - {victim}


@pytest.mark.parametrize("fate", ["changed", "gone"])
def test_prune_removes_the_state_of_models_that_are_no_more(folder, tmp_path, fate):
    kept = files_in(folder, "*.span") + files_in(folder, "about")
    model = tmp_path / "model.gguf"
    shutil.copy(PICO, model)
    fill(model, folder)
    assert len(files_in(folder, "about")) == 2
    if fate == "changed":
        flip_last_bit(model)
    else:
        model.unlink()
    assert "stale: " in cache_command("prune", folder).stdout
    assert files_in(folder, "*.span") + files_in(folder, "about") == kept


def test_prune_trims_to_the_budget(folder):
    def size():
        return sum(path.stat().st_size for path in files_in(folder))

    assert size() > MIB
    cache_command("prune", folder, "--cache-disk", 1)
    assert 0 < size() <= MIB


def test_a_file_does_not_clear_its_namesake(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PICO, tmp_path)
    before = contents(folder)
    assert "nothing is stored for" in cache_command("clear", folder, PICO.name).stderr
    assert contents(folder) == before


def test_clear_empties_the_logs_of_launches(folder):
    log = folder / "launch/server-8080.log"
    log.parent.mkdir()
    log.write_text("Rosebud")
    assert cache_command("clear", folder).returncode == 0
    assert log.read_text() == ""


def test_clear_removes_only_its_own_files(folder):
    strangers = [folder / "notes.txt", files_in(folder, "about")[0].with_name("mine.span")]
    for path in strangers:
        path.write_text("mine")
    assert cache_command("clear", folder).returncode == 0
    assert files_in(folder) == strangers


@pytest.mark.parametrize("action", ["list", "verify", "prune", "clear"])
def test_a_missing_folder_is_empty_and_stays_missing(tmp_path, action):
    result = cache_command(action, tmp_path / "missing")
    assert (result.returncode, "0 files" in result.stdout) == (0, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tidy"], "unknown action 'tidy' (see"),
        (["claer"], "did you mean clear?"),
        (["prune", "--cache-disk", "lots"], "--cache-disk"),
        (["prune", "a.gguf"], "'a.gguf' belongs to no flag"),
        (["clear", "a.gguf", "b.gguf"], "'b.gguf' belongs to no flag"),
        (["clear", "--json"], "--json is only for"),
        (["list", "-c"], "-c"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    result = cache_command(arguments[0], tmp_path, *arguments[1:])
    assert (result.returncode, message in result.stderr) == (1, True)


def test_help_mentions_it():
    assert "reprise cache list|verify|prune|clear" in subprocess.check_output([PROGRAM, "--help"], text=True)
