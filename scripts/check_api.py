#!/usr/bin/env python3
"""Checks that the Rust and Python APIs of the working tree break no program written for the last release.

It needs `cargo-semver-checks` on the PATH, and the Python package `griffe`.

cargo-semver-checks reads one crate, and takes what that crate re-exports from another on trust. `pellucid`
is all re-exports, so alone it would compare nothing. This script follows each public name to the crate that
defines it, then and now. It hands the tool those crates' rustdoc JSON, with a root module that holds just
the public names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "19684f0"  # 0.1
FACADE = "pellucid"
PYTHON_SOURCE = "crates/python/python"
CARGO = os.environ.get("CARGO", "cargo")

# Only rustdoc is told to allow its unstable JSON. If cargo were told too, it would rebuild the dependencies.
RUSTDOC = """#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json \\
    --document-private-items --document-hidden-items --cap-lints allow
"""

Crate = dict[str, Any]
# A crate's name, and the id of an item in its JSON.
Place = tuple[str, int]


def document(source: Path, target: Path) -> dict[str, Crate]:
    """The rustdoc JSON of `pellucid`, and of the workspace's other libraries, by crate."""
    rustdoc = target / "rustdoc-json"
    target.mkdir(parents=True, exist_ok=True)
    rustdoc.write_text(RUSTDOC)
    rustdoc.chmod(0o755)
    for stale in target.glob("doc/*.json"):
        stale.unlink()
    places = [f"--manifest-path={source}/Cargo.toml", f"--target-dir={target}"]
    command = [CARGO, "doc", "--quiet", "--locked", "--workspace", "--lib", "--no-deps", *places]
    subprocess.run(command, env={**os.environ, "RUSTDOC": str(rustdoc)}, check=True)
    return {path.stem: json.loads(path.read_text()) for path in target.glob("doc/*.json")}


def definition(crates: dict[str, Crate], item: int) -> Place:
    """Where an item that the facade refers to is defined."""
    wanted = crates[FACADE]["paths"][str(item)]
    home = wanted["path"][0]
    for number, found in crates[home]["paths"].items():
        if (found["path"], found["kind"]) == (wanted["path"], wanted["kind"]):
            return home, int(number)
    sys.exit(f"error: rustdoc does not list {'::'.join(wanted['path'])}")


def public_names(crates: dict[str, Crate]) -> dict[str, Place]:
    index = crates[FACADE]["index"]
    names = {}
    for number in index[str(crates[FACADE]["root"])]["inner"]["module"]["items"]:
        item = index[str(number)]
        if item["visibility"] != "public" or "doc(hidden)" in json.dumps(item["attrs"]):
            continue
        use = item["inner"].get("use", {"name": item["name"], "id": number, "is_glob": False})
        if use["is_glob"]:
            sys.exit(f"error: `{FACADE}` re-exports {use['source']}::*\n  name each item")
        names[use["name"]] = definition(crates, use["id"])
    return names


def exporting(crate: Crate, names: dict[str, int]) -> Crate:
    """The crate under the facade's name, with nothing in its root but these names for these items."""
    root = crate["index"][str(crate["root"])]
    first = 1 + max(int(number) for number in [*crate["index"], *crate["paths"]])
    uses = {}
    for number, (name, item) in enumerate(names.items(), first):
        use = {"source": name, "name": name, "id": item, "is_glob": False}
        uses[str(number)] = root | {"id": number, "name": None, "attrs": [], "inner": {"use": use}}
    module = root["inner"]["module"] | {"items": [use["id"] for use in uses.values()]}
    root = root | {"name": FACADE, "inner": {"module": module}}
    return crate | {"index": crate["index"] | uses | {str(crate["root"]): root}}


def rust_is_compatible(release: Path, target: Path) -> bool:
    # The two trees' crates have the same names, so they cannot share a target folder.
    old, new = document(release, release / "target"), document(ROOT, target)
    old_names, new_names = public_names(old), public_names(new)
    gone = sorted(old_names.keys() - new_names.keys())
    for name in gone:
        print(f"{FACADE}::{name} is gone")
    by_crates = defaultdict(list)
    for name in sorted(old_names.keys() & new_names.keys()):
        by_crates[old_names[name][0], new_names[name][0]].append(name)

    statuses = []
    for (then, now), names in by_crates.items():
        print(f"from {then}, now in {now}: {', '.join(names)}", flush=True)
        command = ["cargo-semver-checks", "semver-checks", "--release-type=minor"]
        with tempfile.TemporaryDirectory() as folder:
            for side, crate, places in [("baseline", old[then], old_names), ("current", new[now], new_names)]:
                path = Path(folder, f"{side}.json")
                path.write_text(json.dumps(exporting(crate, {name: places[name][1] for name in names})))
                command.append(f"--{side}-rustdoc={path}")
            statuses.append(subprocess.run(command, check=False).returncode)
    return bool(statuses) and not any(statuses) and not gone


def python_is_compatible(release: Path) -> bool:
    import griffe

    old, new = (
        griffe.load(FACADE, search_paths=[tree / PYTHON_SOURCE], resolve_aliases=True, allow_inspection=False)
        for tree in (release, ROOT)
    )
    breaks = [found.explain() for found in griffe.find_breaking_changes(old, new)]
    print("\n".join(breaks) or "griffe finds no break in the Python package")
    return not breaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", default=RELEASE, metavar="COMMIT", help="the release (%(default)s)")
    parser.add_argument("--only", choices=["rust", "python"])
    args = parser.parse_args()

    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
    release = target / "releases" / args.against
    if not (release / "Cargo.toml").exists():
        archive = subprocess.run(
            ["git", "archive", args.against], cwd=ROOT, stdout=subprocess.PIPE, check=True
        )
        release.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xm", "-C", release], input=archive.stdout, check=True)
    python = args.only == "rust" or python_is_compatible(release)
    rust = args.only == "python" or rust_is_compatible(release, target)
    sys.exit(0 if python and rust else 1)


if __name__ == "__main__":
    main()
