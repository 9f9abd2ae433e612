"""A durable step and an empty fire, in backstay and in its Python peers. It prints one JSON object.

    pip install -r benches/python/requirements.txt && python benches/python/compare.py

Figures are microseconds of CPU, user and system, in all threads. `TMPDIR` says where the stores go.
"""

import json
import sys
from pathlib import Path

from release import build, output


def beside(ours: float, *peers: str) -> dict[str, object]:
    theirs = {
        peer: float(output(sys.executable, Path(__file__).resolve().with_name("peers.py"), peer)) for peer in peers
    }
    return {
        "cpu_us": {name: round(cpu, 1) for name, cpu in {"backstay": ours, **theirs}.items()},
        "ratio": {peer: round(ours / cpu, 3) for peer, cpu in theirs.items()},
    }


def main() -> None:
    wide, jobs = build("bench", "wide"), build("bench", "jobs")
    run = json.loads(output(wide, "durable/steps"))
    step = beside(run["cpu_us"][0] / run["sizes"][0], "dbos", "langgraph")
    fire = beside(json.loads(output(jobs, "fire"))["fire"]["cpu_us_per_fire"], "apscheduler")
    print(json.dumps({"step": step, "fire": fire}))


if __name__ == "__main__":
    main()
