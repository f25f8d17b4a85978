"""The npm package. It holds every platform's executable, so it needs no other package and no install script."""

import json
import shutil
import tempfile
from pathlib import Path

import archive
import prefix
from common import HOMEPAGE, LICENSE, SUMMARY, VERSION, Platform, files_in, output_of, write_file


def write(archives: dict[Platform, Path], folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch) / "package"
        for platform, path in archives.items():
            output_of("tar", "-xzf", path, "-C", scratch)
            add_platform(package, Path(scratch) / archive.name_of(platform), platform)

        shutil.copy(Path(__file__).with_name("npm-launcher.sh"), package / "bin/clotho")
        for name in ["README.md", "LICENSE"]:
            shutil.copy(package / prefix.DOCS / name, package)
        write_file(package / "package.json", manifest(package, list(archives)))
        return archive.write_tar(package, "package", folder / f"clotho-{VERSION}.tgz")


def add_platform(package: Path, tree: Path, platform: Platform) -> None:
    """Only the executable and the list of its crates differ between platforms."""
    own_folder = package / "bin" / f"{platform.system}-{platform.machine}"
    own_folder.mkdir(parents=True)
    for name in [prefix.EXECUTABLE, prefix.NOTICES]:
        shutil.move(tree / name, own_folder)
    shutil.copytree(tree / "share", package / "share", dirs_exist_ok=True)


def manifest(package: Path, platforms: list[Platform]) -> str:
    fields = {
        "name": "clotho",
        "version": VERSION,
        "description": SUMMARY,
        "license": LICENSE,
        "homepage": HOMEPAGE,
        "bin": {"clotho": "bin/clotho"},
        "man": [f"{prefix.MANUALS}/{name}" for name in files_in(package / prefix.MANUALS)],
        "os": sorted({platform.system.lower() for platform in platforms}),
        "cpu": sorted({"arm64" if platform.is_arm else "x64" for platform in platforms}),
    }
    return json.dumps({name: value for name, value in fields.items() if value}, indent=2) + "\n"
