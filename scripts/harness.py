"""What the scripts share: running Espalier, their common options, and printing Markdown tables."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def run(*words: object, given: str = "", folder: Path | None = None) -> str:
    """What a program prints, with `given` as its stdin. If it fails, the script ends with its messages."""
    command = [str(word) for word in words]
    done = subprocess.run(command, input=given, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def results(*words: object, given: str = "") -> list[Any]:
    """The lines that one of Espalier's commands prints with --json."""
    return [json.loads(line) for line in run(*words, "--json", given=given).splitlines()]


def result(*words: object, given: str = "") -> Any:
    (only,) = results(*words, given=given)
    return only


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def program(text: str) -> Path:
    return existing(shutil.which(text) or text)


def espalier_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--espalier", type=program, default=str(ROOT / "build/espalier"), help="default: build/espalier"
    )
    return parser
