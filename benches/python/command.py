"""The milliseconds of CPU that the `backstay` command takes from start to exit. It prints one JSON object."""

import json
import resource
import sqlite3
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from release import ROOT, build, output

MANIFEST = """
[agents.bench]
provider = "scripted"
model = "none"
script = [{ text = "Done." }]
"""


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(*command: str | Path) -> float:
    samples = []
    for _ in range(31):
        before = children_cpu()
        output(*command)
        samples.append(children_cpu() - before)
    return round(statistics.median(samples) * 1e3, 1)


def main() -> None:
    backstay = build("bin", "backstay")
    figures: dict[str, object] = {"--version": time_command(backstay, "--version")}
    for runs in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            manifest, store = Path(folder, "backstay.toml"), Path(folder, "store.db")
            manifest.write_text(MANIFEST)
            flags = ("--json", "--config", str(manifest), "--store", str(store))
            run = (backstay, "run", "bench", "Go.", *flags)
            output(*run)
            with closing(sqlite3.connect(store)) as connection, connection:
                connection.execute((ROOT / "crates/backstay/benches/wide/fill.sql").read_text(), {"runs": runs})
            listing = time_command(backstay, "runs", "list", *flags)
            figures[f"{runs} runs"] = {"runs list": listing, "run": time_command(*run)}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
