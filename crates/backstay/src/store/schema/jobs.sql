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

-- Fires that need something: a turn, an outcome, or their `on_error`. A job is running when it has a row here, and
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
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX past_fires_by_job ON past_fires (job, number);
