"""The wheel. It has no Python in it: an installer puts the executable itself in the environment's bin."""

import base64
import hashlib
import stat
import time
import zipfile
from pathlib import Path

import prefix
from common import DESCRIPTION, HOMEPAGE, LICENSE, SUMMARY, TIMESTAMP, VERSION, Platform, files_in
from portability import OLDEST_MACOS, glibc_needed

DATA = f"clotho-{VERSION}.data"
INFO = f"clotho-{VERSION}.dist-info"


def write(tree: Path, platform: Platform, folder: Path) -> Path:
    tag = f"py3-none-{platform_tag(tree / prefix.EXECUTABLE, platform)}"
    members = {f"{DATA}/scripts/clotho": (tree / prefix.EXECUTABLE).read_bytes()}
    members |= {f"{DATA}/data/share/{name}": file.read_bytes() for name, file in files_in(tree / "share").items()}
    members[f"{INFO}/licenses/LICENSE"] = (tree / prefix.DOCS / "LICENSE").read_bytes()
    members[f"{INFO}/METADATA"] = metadata().encode()
    members[f"{INFO}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: clotho\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    members[f"{INFO}/RECORD"] = record(members).encode()

    path = folder / f"clotho-{VERSION}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in members.items():
            member = zipfile.ZipInfo(name, time.gmtime(TIMESTAMP)[:6])
            mode = 0o755 if name.startswith(f"{DATA}/scripts/") else 0o644
            member.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(member, contents, zipfile.ZIP_DEFLATED)
    return path


def platform_tag(executable: Path, platform: Platform) -> str:
    family, (major, minor) = ("manylinux", glibc_needed(executable)) if platform.is_linux else ("macosx", OLDEST_MACOS)
    return f"{family}_{major}_{minor}_{platform.machine}"


def metadata() -> str:
    fields = {
        "Metadata-Version": "2.4",
        "Name": "clotho",
        "Version": VERSION,
        "Summary": SUMMARY,
        "License-Expression": LICENSE,
        "License-File": "LICENSE",
        "Project-URL": HOMEPAGE and f"Homepage, {HOMEPAGE}",
        "Description-Content-Type": "text/plain",
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value) + f"\n{DESCRIPTION}\n"


def record(members: dict[str, bytes]) -> str:
    lines = []
    for name, contents in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={digest},{len(contents)}\n")
    return "".join(lines) + f"{INFO}/RECORD,,\n"
