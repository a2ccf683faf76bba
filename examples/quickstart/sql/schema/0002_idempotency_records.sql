-- One row for each idempotency key. The primary key is what makes a key run once.
-- Times are Unix milliseconds.
CREATE TABLE IF NOT EXISTS idempotency_records (
    created_at   INTEGER NOT NULL, -- the first attempt
    updated_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL, -- processing: end of the lease. finished: end of retention
    revision     INTEGER NOT NULL, -- random, new with each write
    owner        INTEGER NOT NULL, -- random, new with each attempt
    status       INTEGER NOT NULL, -- HTTP status of the stored response
    scope        TEXT NOT NULL,
    key          TEXT NOT NULL,
    operation    TEXT NOT NULL,
    state        TEXT NOT NULL,    -- processing, completed, failed, retryable or unknown
    label        TEXT NOT NULL,
    request_hash BLOB NOT NULL,
    body         BLOB,
    detail       BLOB,             -- private to the runtime: headers, steps
    PRIMARY KEY (scope, key)
);

-- For the sweeper, and for finding unresolved records. Two partial indexes would
-- be smaller, but slow every write.
CREATE INDEX IF NOT EXISTS idempotency_records_state ON idempotency_records (state, expires_at);

CREATE TABLE IF NOT EXISTS idempotency_migrations (
    version INTEGER PRIMARY KEY
);

INSERT INTO idempotency_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
