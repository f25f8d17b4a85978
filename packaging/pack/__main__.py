"""Turns an executable into packages. release.sh runs it. It needs only Python 3.9 and its standard library."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import archive
import deb
import homebrew
import npm
import portability
import prefix
import wheel
from common import VERSION, Platform, sha256


def pack_platform(executable: Path, folder: Path) -> None:
    """Writes the packages that hold one platform's executable."""
    platform = Platform.of_this_machine()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        prefix.fill(tree, executable, platform)
        print(archive.write(tree, platform, folder))
        print(wheel.write(tree, platform, folder))
        if platform.is_linux and shutil.which("dpkg-deb"):
            print(deb.write(tree, platform, folder))
        elif platform.is_linux:
            print("note: there is no .deb, because dpkg-deb is not installed", file=sys.stderr)


def combine(folder: Path) -> None:
    """Writes the packages that cover each platform whose archive is in the folder, and the checksums."""
    archives = archive.find(folder)
    if not archives:
        sys.exit(f"error: {folder} has no archive of clotho {VERSION}; run release.sh without --combine first")

    print(npm.write(archives, folder))
    formula = homebrew.write(archives, folder)
    print(formula)

    # The folder may still hold an earlier version's files.
    files = sorted([formula, *folder.glob(f"clotho[-_]{VERSION}[-_.]*")])
    checksums = folder / "SHA256SUMS"
    checksums.write_text("".join(f"{sha256(file).hex()}  {file.name}\n" for file in files))
    print(checksums)


def absolute(path: str) -> Path:
    return Path(path).resolve()


parser = argparse.ArgumentParser(prog="pack")
steps = parser.add_subparsers(dest="step", required=True)
steps.add_parser("check").add_argument("executable", type=absolute)
steps.add_parser("combine").add_argument("folder", type=absolute)
platform_step = steps.add_parser("platform")
platform_step.add_argument("executable", type=absolute)
platform_step.add_argument("folder", type=absolute)
args = parser.parse_args()

os.umask(0o022)
if args.step == "check":
    portability.check(args.executable, Platform.of_this_machine())
elif args.step == "platform":
    pack_platform(args.executable, args.folder)
else:
    combine(args.folder)
