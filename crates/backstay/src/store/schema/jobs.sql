CREATE TABLE jobs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    name      TEXT NOT NULL UNIQUE,
    agent     TEXT,
    schedule  TEXT NOT NULL,    -- JSON
    keep      INTEGER NOT NULL, -- how many records the history keeps
    paused    INTEGER NOT NULL DEFAULT 0,
    revision  INTEGER NOT NULL, -- `job_revision` when the definition or `paused` last changed
    cursor    TEXT NOT NULL,    -- JSON
    over      INTEGER NOT NULL, -- the schedule has no slot left
    records   INTEGER NOT NULL DEFAULT 0,
    triggers  INTEGER NOT NULL DEFAULT 0,
    fired     INTEGER NOT NULL DEFAULT 0,
    succeeded INTEGER NOT NULL DEFAULT 0,
    failed    INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    skipped   INTEGER NOT NULL DEFAULT 0,
    retries   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Lets a scheduler find what other processes changed without reading every job.
CREATE INDEX jobs_by_revision ON jobs (revision);
CREATE TABLE job_revision (latest INTEGER NOT NULL) STRICT;
INSERT INTO job_revision VALUES (0);

-- Fires that need something: a turn, an outcome, or their callback. A job is running when it has a row here, and
-- nowhere else says so. They are kept apart from the history so that the busy table stays small.
CREATE TABLE open_fires (
    job         INTEGER NOT NULL,
    number      INTEGER NOT NULL, -- counts the job's records
    owner       INTEGER,
    cancel      INTEGER NOT NULL, -- its owner is asked to cancel it
    retry_until INTEGER,          -- the job's next fire
    record      TEXT NOT NULL,    -- JSON
    PRIMARY KEY (job, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE past_fires (
    job    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    place  INTEGER NOT NULL, -- counts the job's records in the order that they ended, which is how they leave
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX past_fires_by_job ON past_fires (job, number);
CREATE INDEX past_fires_by_place ON past_fires (job, place);

-- Fires whose run someone has resumed. A fire's id is its job's name, `@` and a time: `rtrim` takes that time off.
CREATE VIEW reopened_fires (job, fire_id) AS
    SELECT jobs.id, runs.id FROM runs INDEXED BY runs_reopened CROSS JOIN jobs
    WHERE reopened AND jobs.name = substr(runs.id, 1, length(rtrim(runs.id, replace(runs.id, '@', ''))) - 1);

-- Fires that no scheduler has, and whose run has gone on without them. A failure is final only after a resume: the
-- job may retry any other.
CREATE VIEW overtaken_fires (job, number) AS
    SELECT job, number FROM open_fires AS fire CROSS JOIN runs
    WHERE NOT EXISTS (SELECT 1 FROM owners WHERE id = fire.owner) AND record ->> 'status' IN ('running', 'waiting')
        AND runs.id = record ->> 'fire_id' AND status != record ->> 'status'
        AND (status = 'succeeded' OR record ->> 'resumed');
