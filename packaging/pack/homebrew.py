"""The Homebrew formula, which installs the archives."""

import os
from pathlib import Path

import prefix
from common import HOMEPAGE, LICENSE, SUMMARY, VERSION, Platform, sha256

INSTALL_AND_TEST = f"""\
  def install
    bin.install "{prefix.EXECUTABLE}"
    man1.install Dir["{prefix.MANUALS}/*"]
    doc.install Dir["{prefix.DOCS}/*"]
    bash_completion.install "{prefix.COMPLETIONS["bash"]}"
    zsh_completion.install "{prefix.COMPLETIONS["zsh"]}"
    fish_completion.install "{prefix.COMPLETIONS["fish"]}"
  end

  test do
    (testpath/"note.txt").write "hello"
    call = "--no-daemon --mcp-config #{{doc}}/examples/quickstart.json call files.read_file path=note.txt"
    assert_match "hello", shell_output("#{{bin}}/clotho #{{call}}")
  end"""


def write(archives: dict[Platform, Path], folder: Path) -> Path:
    download_url = os.environ.get("DOWNLOAD_URL") or folder.as_uri()
    lines = ["class Clotho < Formula"]
    fields = {"desc": SUMMARY, "homepage": HOMEPAGE, "version": VERSION, "license": LICENSE}
    lines += [f'  {name} "{value}"' for name, value in fields.items() if value]

    for system, block in [("Darwin", "on_macos"), ("Linux", "on_linux")]:
        sources = [source(each, path, download_url) for each, path in archives.items() if each.system == system]
        if sources:
            lines += ["", f"  {block} do", *sources, "  end"]

    path = folder / "clotho.rb"
    path.write_text("\n".join([*lines, "", INSTALL_AND_TEST, "end", ""]))
    return path


def source(platform: Platform, archive: Path, download_url: str) -> str:
    return f"""\
    {"on_arm" if platform.is_arm else "on_intel"} do
      url "{download_url.rstrip("/")}/{archive.name}"
      sha256 "{sha256(archive).hex()}"
    end"""
