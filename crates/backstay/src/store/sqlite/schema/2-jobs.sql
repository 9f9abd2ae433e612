-- Format 2 of the jobs' tables.

ALTER TABLE jobs RENAME COLUMN keep TO history_limit;
-- It follows from the schedule and the cursor.
ALTER TABLE jobs DROP COLUMN over;
-- The number of the job's rows in `past_fires`, so that a tick need not count them.
ALTER TABLE jobs ADD COLUMN history_len INTEGER NOT NULL DEFAULT 0;
UPDATE jobs SET history_len = (SELECT count(*) FROM past_fires WHERE job = jobs.id);

-- A later fire has replaced it, so its owner is to cancel it.
ALTER TABLE open_fires RENAME COLUMN cancel TO replaced;
-- How many processes in a row have died in its current attempt, or in its `on_error`.
ALTER TABLE open_fires ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0;

-- Finds the fire of a run that someone has resumed. It is NULL for a record of skipped slots.
ALTER TABLE past_fires ADD COLUMN fire_id TEXT;
UPDATE past_fires SET fire_id = record ->> 'fire_id' WHERE record ->> 'skipped' IS NULL;
CREATE INDEX past_fires_by_id ON past_fires (job, fire_id);
