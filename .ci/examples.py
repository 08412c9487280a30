"""Runs each page's `sh` and `python` blocks, in order, in an empty folder of its own."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^):#]+)(?:#[^)]*)?\)")


def run(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    if broken := [link for link in LINK.findall(text) if not (page.parent / link).exists()]:
        sys.exit(f"{page} links to {broken}, which do not exist")
    blocks, names = BLOCK.findall(text), {"__name__": "example"}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for language, code in blocks:
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
            else:
                subprocess.run(
                    ["bash", "-euo", "pipefail", "-c", code], check=True, stdout=sys.stdout
                )
    print(f"{page}: {len(blocks)} examples ran", file=sys.stderr)


if __name__ == "__main__":
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        for name in sys.argv[1:]:
            run(Path(name))
