"""A folder of src/ includes only what its add_layer line in CMakeLists.txt allows. All share one include path, so the
compiler would not notice."""

import re
from pathlib import Path

from .harness import ROOT


def read_layers(cmake: str) -> dict[str, set[str]]:
    """The folders that each may include: its own, those that it names, and what those name as PUBLIC."""
    allowed, passed_on = {}, {}
    for arguments in re.findall(r"^add_layer\((.*?)\)", cmake, re.MULTILINE | re.DOTALL):
        layer, *words = arguments.split()
        own, public = {layer}, {layer}
        for word in words:
            if word in ("PUBLIC", "PRIVATE", "INTERFACE"):
                is_public = word != "PRIVATE"
            # Only earlier lines count, so there can be no cycle.
            elif word.startswith("reprise_") and (used := passed_on.get(word.removeprefix("reprise_"))):
                own |= used
                public |= used if is_public else set()
        allowed[layer], passed_on[layer] = own, public
    return allowed


def stray_includes(root: Path) -> list[str]:
    allowed = read_layers((root / "CMakeLists.txt").read_text(encoding="utf-8"))
    sources = root / "src"
    return sorted(
        f"{file.relative_to(sources).as_posix()} includes {header}"
        for file in sources.glob("*/**/*.*")
        for header, folder in re.findall(r'^#include ["<](([^/">]+)/[^">]+)', file.read_text("utf-8"), re.MULTILINE)
        if (sources / folder).is_dir() and folder not in allowed[file.relative_to(sources).parts[0]]
    )


def test_includes_follow_the_layers():
    assert stray_includes(ROOT) == []


def test_the_architecture_lists_the_layers_in_their_order():
    rows = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
    layers = read_layers((ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))
    assert set(layers) - set(rows) == set()
    assert [(layer, used) for layer in layers for used in layers[layer] if rows.index(used) > rows.index(layer)] == []


def test_stray_includes_are_found(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "add_layer(a PUBLIC reprise_d)\nadd_layer(b PUBLIC fmt)\n"
        "add_layer(c PUBLIC reprise_a\n  PRIVATE reprise_b)\nadd_layer(d PUBLIC reprise_c)\n"
    )
    for layer, headers in {"a": "d/x.h", "b": "../a/x.h", "c": "a/x.h b/x.h fmt/x.h", "d": "a/x.h b/x.h d/x.h"}.items():
        (tmp_path / "src" / layer).mkdir(parents=True)
        (tmp_path / "src" / layer / "x.h").write_text("".join(f'#include "{name}"\n' for name in headers.split()))
    assert stray_includes(tmp_path) == ["a/x.h includes d/x.h", "b/x.h includes ../a/x.h", "d/x.h includes b/x.h"]
