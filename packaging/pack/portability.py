"""What an executable needs from the system that runs it."""

import re
import sys
from pathlib import Path

from common import Platform, output_of

OLDEST_GLIBC = (2, 17)
OLDEST_MACOS = (11, 0)
LINUX_LIBRARY = re.compile(r"(libc|libdl|libgcc_s|libm|libpthread|librt|libutil|ld-linux-[\w-]+)\.so\.\d")
MACOS_LIBRARY = re.compile(r"(/usr/lib|/System/Library)/.+")


def glibc_needed(executable: Path) -> tuple[int, int]:
    versions = output_of("readelf", "--version-info", "--wide", executable)
    needed = [(int(major), int(minor)) for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", versions)]
    if "(RELR)" in output_of("readelf", "--dynamic", executable):
        needed.append((2, 36))
    # Rust supports nothing older, whichever symbols it happens to use.
    return max([OLDEST_GLIBC, *needed])


def linux_problems(executable: Path) -> list[str]:
    dynamic = output_of("readelf", "--dynamic", executable)
    libraries = re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)
    problems = [f"it needs {library}" for library in libraries if not LINUX_LIBRARY.fullmatch(library)]
    problems += [f"it looks for libraries in {path}" for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic)]
    if (glibc := glibc_needed(executable)) > OLDEST_GLIBC:
        problems.append(f"it needs glibc {dotted(glibc)}, not {dotted(OLDEST_GLIBC)}")
    return problems


def macos_problems(executable: Path) -> list[str]:
    commands = output_of("otool", "-l", executable)
    libraries = re.findall(r"^ +name (.+) \(offset", commands, re.MULTILINE)
    problems = [f"it needs {library}" for library in libraries if not MACOS_LIBRARY.fullmatch(library)]
    for major, minor in re.findall(r"minos (\d+)\.(\d+)", commands):
        if (int(major), int(minor)) > OLDEST_MACOS:
            problems.append(f"it needs macOS {major}.{minor}, not {dotted(OLDEST_MACOS)}")
    return problems


def check(executable: Path, platform: Platform) -> None:
    problems = linux_problems(executable) if platform.is_linux else macos_problems(executable)
    if problems:
        sys.exit(f"error: {executable} would not run everywhere: {'; '.join(problems)}. Use packaging/build.sh.")


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
