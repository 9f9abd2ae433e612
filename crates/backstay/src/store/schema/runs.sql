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
