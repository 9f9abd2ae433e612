-- Format 2, for runs. `RunRow` and `RunSummary` say what the columns mean.
ALTER TABLE runs ADD job              TEXT;
ALTER TABLE runs ADD batch            TEXT;
ALTER TABLE runs ADD pinned           INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD crashes          INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD agent_missing    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD unknown_outcomes TEXT NOT NULL DEFAULT '[]'; -- JSON

-- A batch has a row here only while it is finished. Format 1 did not say, so its batches count as unfinished.
CREATE TABLE finished_batches (
    name        TEXT PRIMARY KEY,
    finished_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- What the latest health check wrote.
CREATE TABLE probe (filler BLOB NOT NULL) STRICT;

-- Format 1 tied a run to its job only through the job's fires.
DROP VIEW reopened_fires;
DROP VIEW overtaken_fires;
UPDATE runs SET job = jobs.name, pinned = fire.is_open
FROM (SELECT job, record ->> 'fire_id' AS id, 1 AS is_open FROM open_fires
      UNION ALL SELECT job, record ->> 'fire_id', 0 FROM past_fires) AS fire
JOIN jobs ON jobs.id = fire.job
WHERE runs.id = fire.id AND runs.managed AND jobs.agent IS NOT NULL;
UPDATE runs SET reopened = 0 WHERE reopened AND job IS NULL;

-- Format 1 tied a run to its batch only through its id, `batch/NAME/KEY`, with `%` and `/` escaped in the name.
UPDATE runs SET batch = replace(replace(substr(id, 7, instr(substr(id, 7), '/') - 1), '%2F', '/'), '%25', '%')
WHERE id GLOB 'batch/*/*' AND managed AND NOT nested AND job IS NULL;
CREATE INDEX runs_by_batch ON runs (batch) WHERE batch IS NOT NULL;

-- A request to cancel now stays with the cancelled run. Format 1 left only this message.
DROP INDEX runs_to_cancel;
ALTER TABLE runs RENAME cancel_asked TO cancel_requested;
UPDATE runs SET cancel_requested = 1 WHERE status = 'cancelled' AND error ->> 'message' = 'cancelled through the store';
CREATE INDEX runs_to_cancel ON runs (owner) WHERE cancel_requested AND owner IS NOT NULL;
