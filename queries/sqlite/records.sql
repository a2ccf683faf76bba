-- name: Get :one
SELECT * FROM idempotency_records WHERE scope = @scope AND key = @key;

-- name: Insert :execrows
INSERT INTO idempotency_records (
    created_at, updated_at, expires_at, revision, owner, status,
    scope, key, operation, state, label, request_hash, body, detail
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO NOTHING;

-- name: Update :execrows
UPDATE idempotency_records SET
    created_at = @created_at, updated_at = @updated_at, expires_at = @expires_at,
    revision = @revision, owner = @owner, status = @status, operation = @operation, state = @state,
    label = @label, request_hash = @request_hash, body = @body, detail = @detail
WHERE scope = @scope AND key = @key AND revision = @expect;

-- name: Renew :execrows
UPDATE idempotency_records SET expires_at = @expires_at
WHERE scope = @scope AND key = @key AND owner = @owner AND state = 'processing';

-- name: Sweep :execrows
-- The + hides the outer condition from the planner, which would walk the whole
-- backlog for each batch.
DELETE FROM idempotency_records
WHERE +idempotency_records.state IN ('completed', 'failed', 'retryable') AND idempotency_records.expires_at <= @now
  AND (scope, key) IN (
    SELECT r.scope, r.key FROM idempotency_records r
    WHERE r.state IN ('completed', 'failed', 'retryable') AND r.expires_at <= @now
    LIMIT @batch
);

-- name: SchemaVersion :one
SELECT CAST(coalesce(max(version), 0) AS INTEGER) FROM idempotency_migrations;
