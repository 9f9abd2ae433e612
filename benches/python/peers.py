"""The CPU time of a durable step or an empty fire in one Python peer: `peers.py dbos|langgraph|apscheduler`.

Each keeps a SQLite file in WAL mode with `synchronous = FULL`, as backstay does. It prints microseconds.
"""

import secrets
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypedDict

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore  # type: ignore[import-untyped]
from apscheduler.schedulers.background import BackgroundScheduler  # type: ignore[import-untyped]
from dbos import DBOS
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

STEPS = 100
RESULTS = [secrets.token_hex(500) for _ in range(STEPS)]
JOBS, ROUNDS, GAP = 1_000, 5, 4.0

fires: list[None] = []


def time_steps(run: Callable[[], int]) -> float:
    """The median of five warm runs, each of which gives the number of steps that it took."""
    samples = []
    for _ in range(6):
        before = time.process_time()
        if run() != STEPS:
            raise RuntimeError("a run skipped steps")
        samples.append(time.process_time() - before)
    return statistics.median(samples[1:]) / STEPS


def dbos(store: Path) -> float:
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{store}", "log_level": "ERROR"})

    @DBOS.step()
    def step(number: int) -> str:
        return RESULTS[number]

    @DBOS.workflow()
    def workflow() -> int:
        return len([step(number) for number in range(STEPS)])

    DBOS.launch()
    try:
        return time_steps(workflow)
    finally:
        DBOS.destroy()


class State(TypedDict):
    """Only the latest result, which spares LangGraph from saving the whole history at each step."""

    steps: int
    result: str


def langgraph(store: Path) -> float:
    def step(state: State) -> State:
        return {"steps": state["steps"] + 1, "result": RESULTS[state["steps"]]}

    graph = StateGraph(State).add_node("step", step).add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["steps"] < STEPS else END)
    with SqliteSaver.from_conn_string(str(store)) as saver:
        compiled = graph.compile(checkpointer=saver)

        def run() -> int:
            start: State = {"steps": 0, "result": ""}
            # By default the next step does not wait for the commit.
            end = compiled.invoke(start, {"configurable": {"thread_id": secrets.token_hex()}}, durability="sync")
            return int(end["steps"])

        return time_steps(run)


def fire() -> None:
    fires.append(None)


def apscheduler(store: Path) -> float:
    scheduler = BackgroundScheduler(jobstores={"default": SQLAlchemyJobStore(f"sqlite:///{store}")}, timezone=UTC)
    scheduler.start()
    first = datetime.now(UTC) + timedelta(seconds=10)
    for _ in range(JOBS):
        scheduler.add_job(fire, "interval", seconds=GAP, start_date=first, misfire_grace_time=None)
    before = time.process_time()
    time.sleep(first.timestamp() - time.time() + GAP * (ROUNDS - 0.1))
    used = time.process_time() - before
    scheduler.shutdown()
    if len(fires) != JOBS * ROUNDS:
        raise RuntimeError(f"{len(fires)} of {JOBS * ROUNDS} fires happened")
    return used / len(fires)


def main() -> None:
    peer = {"dbos": dbos, "langgraph": langgraph, "apscheduler": apscheduler}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store.db")
        # The file keeps its journal mode, and no peer changes `synchronous` from this build's default.
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            if connection.execute("PRAGMA synchronous").fetchone() != (2,):
                raise RuntimeError("this SQLite does not flush each commit by default")
        print(peer(store) * 1e6)


if __name__ == "__main__":
    main()
