-- One row for each idempotency key. The primary key is what makes a key run once.
-- Times are Unix microseconds. Text is binary, because a collation could take two keys for one.
CREATE TABLE IF NOT EXISTS idempotency_records (
    created_at   BIGINT NOT NULL,          -- the first attempt
    updated_at   BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,          -- processing: end of the lease. finished: end of retention
    revision     BIGINT NOT NULL,          -- random, new with each write
    owner        BIGINT NOT NULL,          -- random, new with each attempt
    status       INT NOT NULL,             -- HTTP status of the stored response
    scope        VARBINARY(1024) NOT NULL,
    `key`        VARBINARY(255) NOT NULL,
    operation    VARBINARY(1024) NOT NULL,
    state        VARBINARY(32) NOT NULL,   -- processing, completed, failed, retryable, queued or unknown
    label        VARBINARY(1024) NOT NULL,
    request_hash VARBINARY(1024) NOT NULL,
    body         LONGBLOB,
    detail       LONGBLOB,                 -- private to the runtime: headers, steps
    PRIMARY KEY (scope, `key`),
    INDEX idempotency_records_state (state, expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS idempotency_migrations (
    version INT NOT NULL PRIMARY KEY
) ENGINE = InnoDB;

INSERT IGNORE INTO idempotency_migrations (version) VALUES (1);
