-- Format 1 of a store on PostgreSQL. `RunRow`, `RunSummary` and `JobState` say what the columns mean.
--
-- JSON is kept as text, because jsonb reorders keys and refuses \u0000. Instants are microseconds since 1970 on the
-- store's clock. Only an owner's lease is on the database's clock.

CREATE TABLE backstay.format (version bigint PRIMARY KEY);
INSERT INTO backstay.format VALUES (1);

-- The latest transaction of each connection's worker, by which the worker finds out whether an unanswered commit happened.
CREATE TABLE backstay.commits (
    worker bigint PRIMARY KEY,
    serial bigint NOT NULL,
    at     timestamptz NOT NULL
) WITH (fillfactor = 50);

-- A row for each open store that is working on runs or fires. Deleting a row fences its owner for good, so no other
-- table has a foreign key to this one.
CREATE TABLE backstay.owners (
    id         bigint PRIMARY KEY,
    lease      interval NOT NULL,
    renewed_at timestamptz NOT NULL
);

-- Each step updates its run's row. The free space lets it do that in place, without touching an index.
CREATE TABLE backstay.runs (
    key              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id               text COLLATE "C" NOT NULL UNIQUE,
    agent            text COLLATE "C" NOT NULL,
    conversation     text COLLATE "C",
    job              text COLLATE "C",
    batch            text COLLATE "C",
    nested           boolean NOT NULL,
    outer_run        bigint,
    status           text COLLATE "C" NOT NULL,
    owner            bigint,
    managed          boolean NOT NULL,
    pinned           boolean NOT NULL,
    reopened         boolean NOT NULL DEFAULT false,
    cancel_requested boolean NOT NULL DEFAULT false,
    agent_missing    boolean NOT NULL DEFAULT false,
    crashes          bigint NOT NULL DEFAULT 0,
    created_at       bigint NOT NULL,
    updated_at       bigint NOT NULL,
    expires_at       bigint,
    title            text NOT NULL DEFAULT '',
    steps            bigint NOT NULL DEFAULT 0,
    usage            text NOT NULL DEFAULT '{}',
    spent_tokens     bigint NOT NULL DEFAULT 0,
    spent_usd        double precision NOT NULL DEFAULT 0,
    unknown_outcomes text NOT NULL DEFAULT '[]',
    error            text
) WITH (fillfactor = 80);
CREATE INDEX runs_by_status ON backstay.runs (status, key);
CREATE INDEX runs_by_agent ON backstay.runs (agent, key);
CREATE INDEX runs_by_agent_and_status ON backstay.runs (agent, status, key);
CREATE INDEX runs_by_age ON backstay.runs (created_at);
CREATE INDEX runs_by_conversation ON backstay.runs (agent, conversation, key) WHERE conversation IS NOT NULL;
CREATE INDEX runs_by_batch ON backstay.runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX runs_by_expiry ON backstay.runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX runs_by_outer_run ON backstay.runs (outer_run) WHERE outer_run IS NOT NULL;
CREATE INDEX runs_to_cancel ON backstay.runs (owner) WHERE cancel_requested AND owner IS NOT NULL;
CREATE INDEX runs_reopened ON backstay.runs (key) WHERE reopened;

-- A run's journal. Each row is one commit: a JSON array of records, the first of which is number `first` of the run.
CREATE TABLE backstay.run_records (
    run     bigint NOT NULL,
    first   bigint NOT NULL,
    records text NOT NULL,
    PRIMARY KEY (run, first)
);

-- A batch has a row here only while it is finished.
CREATE TABLE backstay.finished_batches (
    name        text COLLATE "C" PRIMARY KEY,
    finished_at bigint NOT NULL
);

-- What the health checks write, and delete again.
CREATE TABLE backstay.probe (id bigint PRIMARY KEY);

CREATE TABLE backstay.jobs (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name          text COLLATE "C" NOT NULL UNIQUE,
    agent         text,
    schedule      text NOT NULL,
    cursor        text NOT NULL,
    paused        boolean NOT NULL DEFAULT false,
    revision      bigint NOT NULL DEFAULT 0,
    history_limit bigint NOT NULL,
    history_len   bigint NOT NULL DEFAULT 0,
    records       bigint NOT NULL DEFAULT 0,
    triggers      bigint NOT NULL DEFAULT 0,
    counters      text NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX jobs_by_revision ON backstay.jobs (revision);

-- This is a row and not a sequence, so that revisions are committed in order and a scheduler misses none.
CREATE TABLE backstay.job_revision (latest bigint NOT NULL);
ALTER TABLE backstay.job_revision REPLICA IDENTITY FULL;
INSERT INTO backstay.job_revision VALUES (0);

-- Fires that need a turn, an outcome or their callback. They are kept apart from the history, which is far longer.
CREATE TABLE backstay.open_fires (
    job         bigint NOT NULL,
    number      bigint NOT NULL,
    fire_id     text COLLATE "C" NOT NULL,
    owner       bigint,
    crashes     bigint NOT NULL,
    replaced    boolean NOT NULL,
    retry_until bigint,
    record      text NOT NULL,
    PRIMARY KEY (job, number)
);

CREATE TABLE backstay.past_fires (
    job     bigint NOT NULL,
    number  bigint NOT NULL,
    -- The order in which fires were closed, which is how they leave the history.
    place   bigint GENERATED ALWAYS AS IDENTITY,
    -- NULL for a record of skipped slots.
    fire_id text COLLATE "C",
    record  text NOT NULL,
    PRIMARY KEY (job, number)
);
CREATE INDEX past_fires_by_place ON backstay.past_fires (job, place);
CREATE INDEX past_fires_by_id ON backstay.past_fires (job, fire_id);

-- Adds a commit to a run that the caller has locked. `commit_fields` makes the JSON. It gives false, having written
-- nothing, if the journal already has a commit in that place.
CREATE FUNCTION backstay.write_commit(fields json, new_records text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    SELECT * INTO c FROM json_to_record(fields) AS given (
        run bigint, first bigint, updated_at bigint, steps bigint, usage text, spent_tokens bigint,
        spent_usd double precision, title text, unknown_outcomes text, is_progress boolean, released_as text,
        expires_at bigint, error text);
    IF new_records IS NOT NULL THEN
        INSERT INTO backstay.run_records VALUES (c.run, c.first, new_records) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    UPDATE backstay.runs SET
        updated_at = c.updated_at, steps = c.steps, usage = c.usage, spent_tokens = c.spent_tokens,
        spent_usd = coalesce(c.spent_usd, spent_usd), title = coalesce(c.title, title),
        unknown_outcomes = c.unknown_outcomes, crashes = CASE WHEN c.is_progress THEN 0 ELSE crashes END,
        status = coalesce(c.released_as, status),
        owner = CASE WHEN c.released_as IS NULL THEN owner END,
        expires_at = CASE WHEN c.released_as IS NULL THEN expires_at ELSE c.expires_at END,
        error = CASE WHEN c.released_as IS NULL THEN error ELSE c.error END
    WHERE key = c.run;
    RETURN true;
END $$;

-- The steps of several owned runs. It gives a verdict for each, in order, and never waits for a run's lock.
CREATE FUNCTION backstay.append(commits text[], journals text[], lock_timeout_ms bigint) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    step record;
    locked record;
    is_written boolean;
BEGIN
    PERFORM set_config('lock_timeout', lock_timeout_ms::text, true);
    PERFORM set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') != 'remote_apply';
    FOR step IN
        SELECT fields::json, records, given.*
        FROM unnest(commits, journals) WITH ORDINALITY AS sent (fields, records, place),
            json_to_record(fields::json) AS given (run bigint, first bigint, owner bigint, reopens boolean)
        ORDER BY place
    LOOP
        -- The fence: nobody can remove the owner between this check and the commit.
        PERFORM FROM backstay.owners WHERE id = step.owner FOR KEY SHARE;
        IF NOT FOUND THEN
            RETURN NEXT 'lease lost';
            CONTINUE;
        END IF;
        SELECT owner, cancel_requested INTO locked FROM backstay.runs WHERE key = step.run FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN NEXT CASE WHEN EXISTS (SELECT FROM backstay.runs WHERE key = step.run) THEN 'locked' ELSE 'not owner' END;
            CONTINUE;
        END IF;
        is_written := false;
        IF locked.owner = step.owner THEN
            is_written := backstay.write_commit(step.fields, step.records);
        END IF;
        IF is_written AND step.reopens THEN
            UPDATE backstay.runs SET reopened = true WHERE key = step.run;
        ELSIF NOT is_written THEN
            -- An earlier try may have committed, and even released the run, though its answer was lost.
            is_written := EXISTS (
                SELECT FROM backstay.run_records WHERE run = step.run AND first = step.first AND records = step.records);
        END IF;
        RETURN NEXT CASE
            WHEN NOT is_written THEN 'not owner'
            WHEN locked.cancel_requested THEN 'written, cancel requested'
            ELSE 'written'
        END;
    END LOOP;
END $$;
