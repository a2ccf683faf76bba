-- One row for each idempotency key. The primary key is what makes a key run once.
CREATE TABLE IF NOT EXISTS idempotency_records (
    created_at   timestamptz NOT NULL,      -- the first attempt
    updated_at   timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,      -- processing: end of the lease. finished: end of retention
    revision     bigint NOT NULL,           -- random, new with each write
    owner        bigint NOT NULL,           -- random, new with each attempt
    status       integer NOT NULL,          -- HTTP status of the stored response
    scope        text COLLATE "C" NOT NULL,
    key          text COLLATE "C" NOT NULL,
    operation    text NOT NULL,
    state        text COLLATE "C" NOT NULL, -- processing, completed, failed, retryable or unknown
    label        text NOT NULL,
    request_hash bytea NOT NULL,
    body         bytea,
    detail       bytea,                     -- private to the runtime: headers, steps
    PRIMARY KEY (scope, key)
);

-- For the sweeper, and for finding unresolved records. Two partial indexes would
-- be smaller, but slow every write.
CREATE INDEX IF NOT EXISTS idempotency_records_state ON idempotency_records (state, expires_at);

CREATE TABLE IF NOT EXISTS idempotency_migrations (
    version integer PRIMARY KEY
);

INSERT INTO idempotency_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
