"""The .tar.gz of one platform."""

import gzip
import tarfile
from pathlib import Path

from common import PLATFORMS, TIMESTAMP, VERSION, Platform, files_in, mode_of


def name_of(platform: Platform) -> str:
    return f"clotho-{VERSION}-{platform.rust_target}"


def write(tree: Path, platform: Platform, folder: Path) -> Path:
    return write_tar(tree, name_of(platform), folder / f"{name_of(platform)}.tar.gz")


def find(folder: Path) -> dict[Platform, Path]:
    paths = {platform: folder / f"{name_of(platform)}.tar.gz" for platform in PLATFORMS}
    return {platform: path for platform, path in paths.items() if path.exists()}


def write_tar(tree: Path, top_folder: str, path: Path) -> Path:
    """It lists no folders, so that unpacking it into ~/.local leaves the modes of the existing ones alone."""
    with gzip.GzipFile(path, "wb", mtime=TIMESTAMP) as compressed, tarfile.open(fileobj=compressed, mode="w") as tar:
        for name, file in files_in(tree).items():
            member = tarfile.TarInfo(f"{top_folder}/{name}")
            member.size = file.stat().st_size
            member.mode = mode_of(file)
            member.mtime = TIMESTAMP
            with file.open("rb") as contents:
                tar.addfile(member, contents)
    return path
