"""`reprise cache`."""

import re
import shutil
import signal
import subprocess

import pytest

from .cache_folder import cache_command, files_in, flip_last_bit
from .harness import MIB, PICO, PROGRAM, chat, serve, user, words


def fill(model, folder):
    with serve(model, "--cache-dir", folder, "--pin-token-ms", 10) as server:
        usage = chat(server, [user("Rosebud. " + words(2000))])["usage"]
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


def test_list_shows_each_model_and_no_text(filled):
    folder, prompt_tokens = filled
    result = cache_command("list", folder)
    tokens, files, size = map(
        int, re.search(r"(\d+) tokens, (\d+) files, (\d+) bytes, last used", result.stdout).groups()
    )
    states = files_in(folder, "*.span") + files_in(folder, "*.checkpoint")
    assert (files, size) == (len(states), sum(path.stat().st_size for path in states))
    assert tokens == pytest.approx(prompt_tokens, rel=0.2)
    assert f"file: {PICO}" in result.stdout
    assert "recall: 2 files" in result.stdout
    assert "Rosebud" not in result.stdout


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
    [(["tidy"], "unknown action 'tidy'"), (["prune", "--cache-disk", "lots"], "--cache-disk"), (["list", "-c"], "-c")],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    result = cache_command(arguments[0], tmp_path, *arguments[1:])
    assert (result.returncode, message in result.stderr) == (1, True)


def test_help_mentions_it():
    assert "reprise cache list|verify|prune|clear" in subprocess.check_output([PROGRAM, "--help"], text=True)
