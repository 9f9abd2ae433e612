"""Release builds of backstay's programs."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(kind: str, name: str) -> str:
    """The path of the `bin` or `bench` of this name."""
    packages = ["--package", "backstay", "--package", "backstay-cli"]
    cargo = os.environ.get("CARGO", "cargo")
    messages = output(
        cargo, "build", "--release", "--message-format=json-render-diagnostics", *packages, f"--{kind}", name
    )
    built = (json.loads(line) for line in messages.splitlines())
    return next(str(it["executable"]) for it in built if it.get("executable") and it["target"]["name"] == name)
