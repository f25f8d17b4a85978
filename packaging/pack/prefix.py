"""The files of an installation, laid out as under /usr/local. Every package is made from this tree."""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from common import ROOT, VERSION, Platform, files_in, output_of, write_file

EXECUTABLE = "bin/clotho"
MANUALS = "share/man/man1"
DOCS = "share/doc/clotho"
NOTICES = f"{DOCS}/THIRD-PARTY-LICENSES"
COMPLETIONS = {
    "bash": "share/bash-completion/completions/clotho",
    "zsh": "share/zsh/site-functions/_clotho",
    "fish": "share/fish/vendor_completions.d/clotho.fish",
}


def fill(tree: Path, executable: Path, platform: Platform) -> None:
    version = output_of(executable, "--version").strip()
    if version != f"clotho {VERSION}":
        sys.exit(f"error: {executable} is {version}, but this checkout is {VERSION}; build it again")

    (tree / "bin").mkdir()
    shutil.copy(executable, tree / EXECUTABLE)
    (tree / MANUALS).mkdir(parents=True)
    output_of(executable, "write-manuals", tree / MANUALS)
    for shell, path in COMPLETIONS.items():
        write_file(tree / path, output_of(executable, "completions", shell))

    write_file(tree / NOTICES, third_party_licenses(platform))
    for file in ["README.md", "LICENSE"]:
        shutil.copy(ROOT / file, tree / DOCS)
    for folder in ["docs", "examples"]:
        # Trying an example can leave secrets in a hidden file, such as .env.local.
        shutil.copytree(ROOT / folder, tree / DOCS / folder, ignore=shutil.ignore_patterns(".*", "node_modules"))


def third_party_licenses(platform: Platform) -> str:
    """The licences of the crates in the executable, most of which ask that their text goes with it."""
    tree = output_of("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    only_this_platform = f"--filter-platform={platform.rust_target}"
    metadata = output_of("cargo", "metadata", "--locked", "--format-version=1", only_this_platform)

    crates_by_text = defaultdict(list)
    crates_by_text[usual_text("MIT", "The Rust Project Contributors")].append("The Rust standard library (MIT)")
    for crate in json.loads(metadata)["packages"]:
        name = f"{crate['name']} v{crate['version']}"
        if name in linked and crate["source"]:
            authors = ", ".join(crate["authors"]) or f"The authors of {crate['name']}"
            # The MPL asks that users are told where the source is.
            source = f", source at {crate['repository']}" if crate["repository"] else ""
            for text in license_texts(Path(crate["manifest_path"]).parent) or [usual_text(crate["license"], authors)]:
                crates_by_text[text].append(f"{name} ({crate['license']}){source}")

    sections = ["\n".join(["=" * 80, *crates, "", text, ""]) for text, crates in crates_by_text.items()]
    return "\n".join(sections)


def license_texts(crate: Path) -> list[str]:
    names = ("LICENSE", "LICENCE", "COPYING", "NOTICE")
    files = [file for file in files_in(crate).values() if file.name.upper().startswith(names) and file.suffix != ".rs"]
    return list(dict.fromkeys(file.read_text(encoding="utf-8", errors="replace").strip() for file in files))


def usual_text(expression: str, authors: str) -> str:
    """For a crate that was published without its licence's file."""
    choices = expression.replace("/", " OR ").split(" OR ")
    if "MIT" in choices:
        ours = (ROOT / "LICENSE").read_text(encoding="utf-8")
        return f"Copyright (c) {authors}\n\n{ours[ours.index('Permission is hereby granted') :].strip()}"
    if "Apache-2.0" in choices:
        return "Licensed under the Apache License, Version 2.0, whose text is in this file."
    sys.exit(f"error: a crate by {authors} has no file for its licence, {expression}; add its text to {__file__}")
