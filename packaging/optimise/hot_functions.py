"""Usage: hot_functions.py CLOTHO

Prints the functions that a daemon and its reaper run to start and to relay a call, as valgrind sees them. The kernel
maps code in runs of 64 KiB or more, so putting those side by side halves an idle daemon's memory.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from daemon import Client, running, stdio_entry


def trace(clotho: str, folder: Path) -> None:
    valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={folder}/%p"]
    subprocess.run([*valgrind, clotho, "reap"], stdin=subprocess.DEVNULL, check=True)

    servers = {
        "files": {"command": clotho, "args": ["mcp", "files", str(folder)]},
        "local": stdio_entry(1) | {"sandbox": True, "env": {"FOLDER": "${HOME}"}},
    }
    with running(clotho, servers, valgrind) as daemon:
        for is_stateless in (False, True):
            client = Client(daemon, is_stateless)
            client.request("tools/list", {})
            client.call("local__tool_0", {"text": "word"})
            client.call("files__list_directory", {"path": "."})
        # Its timers run too.
        time.sleep(2)


with tempfile.TemporaryDirectory() as profiles:
    trace(sys.argv[1], Path(profiles))
    text = "".join(profile.read_text() for profile in Path(profiles).iterdir())
print(*sorted(set(re.findall(r"fn=\(\d+\) ([^'\s]+)", text))), sep="\n")
