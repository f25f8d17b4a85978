"""The package for Debian and Ubuntu."""

import email.utils
import gzip
import hashlib
import shutil
import tempfile
import textwrap
from pathlib import Path

import prefix
from common import (
    AUTHORS,
    DESCRIPTION,
    HOMEPAGE,
    SUMMARY,
    TIMESTAMP,
    VERSION,
    Platform,
    files_in,
    mode_of,
    output_of,
    write_file,
)
from portability import dotted, glibc_needed


def write(tree: Path, platform: Platform, folder: Path) -> Path:
    architecture = "arm64" if platform.is_arm else "amd64"
    path = folder / f"clotho_{VERSION}_{architecture}.deb"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "root"
        lay_out(tree, root / "usr")
        files = files_in(root)
        digests = [f"{hashlib.md5(file.read_bytes()).hexdigest()}  {name}\n" for name, file in files.items()]
        write_file(root / "DEBIAN/md5sums", "".join(digests))
        write_file(root / "DEBIAN/control", control(root, architecture))
        # Ubuntu's default is zstd, which dpkg cannot read before Debian 12.
        output_of("dpkg-deb", "--root-owner-group", "-Zxz", "--build", root, path)
    return path


def lay_out(tree: Path, usr: Path) -> None:
    """Copies the tree, with the changes that Debian's policy asks for."""
    shutil.copytree(tree, usr)
    docs = usr / prefix.DOCS
    (usr / "share/zsh/site-functions").rename(usr / "share/zsh/vendor-completions")
    (docs / "LICENSE").rename(docs / "copyright")
    write_file(docs / "changelog", changelog())

    for file in [docs / "changelog", *(usr / prefix.MANUALS).iterdir()]:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
        file.unlink()
    for path in [usr, *usr.rglob("*")]:
        path.chmod(mode_of(path))


def changelog() -> str:
    date = email.utils.formatdate(TIMESTAMP).replace("-0000", "+0000")
    return f"clotho ({VERSION}) unstable; urgency=medium\n\n  * Release {VERSION}.\n\n -- {AUTHORS} <>  {date}\n"


def control(root: Path, architecture: str) -> str:
    glibc = dotted(glibc_needed(root / "usr" / prefix.EXECUTABLE))
    fields = {
        "Package": "clotho",
        "Version": VERSION,
        "Architecture": architecture,
        "Maintainer": AUTHORS,
        "Installed-Size": sum(file.stat().st_size // 1024 + 1 for file in files_in(root).values()),
        # libgcc1 is its name before Debian 11.
        "Depends": f"ca-certificates, libc6 (>= {glibc}), libgcc-s1 | libgcc1",
        "Section": "utils",
        "Priority": "optional",
        "Homepage": HOMEPAGE,
        "Description": "\n ".join([SUMMARY, *textwrap.wrap(DESCRIPTION, 78)]),
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
