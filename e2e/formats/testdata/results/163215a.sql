-- One row for each idempotency key. The primary key is what makes a key run once.
-- Times are Unix milliseconds.
CREATE TABLE IF NOT EXISTS idempotency_records (
    created_at   INTEGER NOT NULL, -- the first attempt
    updated_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL, -- processing: end of the lease; finished: end of retention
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
INSERT INTO idempotency_records VALUES (1798908667945,1798908667945,4952508667945,3627187287113131168,2430478749353424841,200,'*','k','echo','completed','',X'02E3B0C4AB07DB006F3F60908D96287B3402E65BEC855BA2C619F5C90234E72ABF6615EAE3A38606',X'7B2252656365697074223A7B22406964656D67656E2E77697265223A22434157594267453D222C22746F74616C416D6F756E74223A2235227D2C224F626A656374223A7B22406964656D67656E2E77697265223A2243686F4B445542705A4756745A3256754C6E6470636D555343524541414141414141447750773D3D222C22406964656D67656E2E77697265223A317D2C224563686F223A7B22406964656D67656E2E6F6E6C79223A2278227D7D',NULL);
