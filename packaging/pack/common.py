"""What every package needs to know: the project, the platforms, and a few helpers."""

import hashlib
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r'^version = "(.+)"$', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[0]
SUMMARY = "One daemon for your MCP servers and logins"
DESCRIPTION = "Configure each MCP server once and log in once. Every chat, editor and script gets the same tools."
AUTHORS = "The clotho authors"
LICENSE = "MIT"
HOMEPAGE = os.environ.get("HOMEPAGE")
TIMESTAMP = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())


@dataclass(frozen=True)
class Platform:
    """The system and the machine are as `uname` prints them."""

    system: str
    machine: str
    rust_target: str

    @property
    def is_linux(self) -> bool:
        return self.system == "Linux"

    @property
    def is_arm(self) -> bool:
        return self.machine != "x86_64"

    @staticmethod
    def of_this_machine() -> "Platform":
        here = os.uname()
        for platform in PLATFORMS:
            if (platform.system, platform.machine) == (here.sysname, here.machine):
                return platform
        sys.exit(f"error: there are no packages for {here.sysname} on {here.machine}; use `cargo install`")


PLATFORMS = [
    Platform("Linux", "x86_64", "x86_64-unknown-linux-gnu"),
    Platform("Linux", "aarch64", "aarch64-unknown-linux-gnu"),
    Platform("Darwin", "x86_64", "x86_64-apple-darwin"),
    Platform("Darwin", "arm64", "aarch64-apple-darwin"),
]


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        return subprocess.check_output(words, cwd=ROOT, env=os.environ | {"LC_ALL": "C"}, encoding="utf-8")
    except FileNotFoundError:
        sys.exit(f"error: a release needs {words[0]}, which was not found")
    except subprocess.CalledProcessError as failure:
        sys.exit(f"error: `{' '.join(words)}` exited with {failure.returncode}")


def files_in(tree: Path) -> dict[str, Path]:
    """Every file under a folder, by its relative path, in order."""
    return {str(path.relative_to(tree)): path for path in sorted(tree.rglob("*")) if path.is_file()}


def mode_of(file: Path) -> int:
    """The mode that a package gives a file, whatever the checkout's umask was."""
    return 0o755 if file.stat().st_mode & 0o100 else 0o644


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def sha256(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()
