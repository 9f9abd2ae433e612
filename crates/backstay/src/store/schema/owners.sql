-- "BSTY"
PRAGMA application_id = 1112757337;

-- A row for each open store that is working on runs or fires. Ids are random, so none comes again even after the
-- store is restored or deleted, and deleting a row fences its owner for good.
CREATE TABLE owners (
    id       INTEGER PRIMARY KEY,
    renewals INTEGER NOT NULL DEFAULT 0,
    lease    INTEGER NOT NULL -- microseconds, like every time and duration here
) STRICT;
