-- Format 1, as it was released. It never changes: a new store is made by this file and then the later ones.

-- "BSTY"
PRAGMA application_id = 1112757337;

-- A row for each open store that is working on runs or fires. Ids are random, so none comes again even after the
-- store is restored or deleted, and deleting a row fences its owner for good.
CREATE TABLE owners (
    id       INTEGER PRIMARY KEY,
    renewals INTEGER NOT NULL DEFAULT 0,
    lease    INTEGER NOT NULL -- microseconds, like every time and duration here
) STRICT;

-- What lists and recovery need to know of each run. All but `owner`, `outer_run` and the four flags follow from its records.
CREATE TABLE runs (
    key          INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT NOT NULL UNIQUE,
    agent        TEXT NOT NULL,
    conversation TEXT,
    status       TEXT NOT NULL,
    owner        INTEGER,                    -- who drives it now
    managed      INTEGER NOT NULL,           -- a job, a batch or an outer run continues it, and recovery does not
    nested       INTEGER NOT NULL DEFAULT 0, -- a sub-agent's, so its usage is in its outer run's too
    outer_run    INTEGER,                    -- the key of the nearest outer run in this store, with which it is deleted
    cancel_asked INTEGER NOT NULL DEFAULT 0, -- a request to its owner
    reopened     INTEGER NOT NULL DEFAULT 0, -- resumed after it failed, and not by what manages it, which has yet to hear
    created_at   INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL,
    expires_at   INTEGER,                    -- of a waiting run
    title        TEXT NOT NULL DEFAULT '',
    steps        INTEGER NOT NULL DEFAULT 0,
    usage        TEXT NOT NULL DEFAULT '{}',
    spent_tokens INTEGER NOT NULL DEFAULT 0, -- against a budget: the usage, or an estimate of it
    spent_usd    REAL NOT NULL DEFAULT 0,
    error        TEXT                        -- in brief
) STRICT;
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX runs_by_agent_and_status ON runs (agent, status);
CREATE INDEX runs_by_conversation ON runs (agent, conversation) WHERE conversation IS NOT NULL;
CREATE INDEX runs_by_expiry ON runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX runs_by_outer_run ON runs (outer_run) WHERE outer_run IS NOT NULL;
CREATE INDEX runs_to_cancel ON runs (owner) WHERE cancel_asked;
CREATE INDEX runs_reopened ON runs (id) WHERE reopened;

-- A run's journal. Each row is one commit: a JSON array of records, the first of which is number `first` of the run.
CREATE TABLE run_records (
    run     INTEGER NOT NULL,
    first   INTEGER NOT NULL,
    records TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX run_records_in_order ON run_records (run, first);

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
