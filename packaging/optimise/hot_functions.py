"""Usage: hot_functions.py CLOTHO

Prints the functions that a daemon and its reaper run to start and to relay a call, as valgrind sees them. The kernel
maps code in runs of 64 KiB or more, so putting those side by side halves an idle daemon's memory. The functions that
each call runs come first, so that they share the fewest pages.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from daemon import Client, running, stdio_entry

CALLS = 100


def trace(clotho: str, folder: Path) -> None:
    valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    valgrind.append(f"--callgrind-out-file={folder}/%p")
    subprocess.run([*valgrind, clotho, "reap"], stdin=subprocess.DEVNULL, check=True)

    servers = {
        "files": {"command": clotho, "args": ["mcp", "files", str(folder)]},
        "local": stdio_entry(1) | {"sandbox": True, "env": {"FOLDER": "${HOME}"}},
    }
    with running(clotho, servers, valgrind) as daemon:
        for is_stateless in (False, True):
            client = Client(daemon, is_stateless)
            client.request("tools/list", {})
            for _ in range(CALLS):
                client.call("local__tool_0", {"text": "word"})
            client.call("files__list_directory", {"path": "."})
        # Its timers run too.
        time.sleep(2)


with tempfile.TemporaryDirectory() as profiles:
    trace(sys.argv[1], Path(profiles))
    text = "".join(profile.read_text() for profile in Path(profiles).iterdir())

calls = Counter(dict.fromkeys(re.findall(r"^fn=([^'\s]+)", text, re.MULTILINE), 0))
for function, count in re.findall(r"^cfn=([^'\s]+).*\ncalls=(\d+)", text, re.MULTILINE):
    calls[function] += int(count)
print(*sorted(calls, key=lambda function: (calls[function] < CALLS, function)), sep="\n")
