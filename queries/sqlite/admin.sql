-- name: Page :many
-- A CAST on these parameters would make SQLite seek by the scope alone.
SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash, detail
FROM idempotency_records
WHERE (scope, key) > (@scope, @key)
ORDER BY scope, key
LIMIT @size;

-- name: PageUnresolved :many
-- A retryable record that expires in over 200 years has finished steps.
SELECT u.scope, u.key, u.operation, u.state, u.label, u.status, u.revision, u.created_at, u.updated_at, u.expires_at, u.request_hash, u.detail
FROM idempotency_records u INDEXED BY idempotency_records_state
WHERE u.state IN ('processing', 'queued', 'unknown') AND (u.scope, u.key) > (@scope, @key)
UNION ALL
SELECT p.scope, p.key, p.operation, p.state, p.label, p.status, p.revision, p.created_at, p.updated_at, p.expires_at, p.request_hash, p.detail
FROM idempotency_records p INDEXED BY idempotency_records_state
WHERE p.state = 'retryable' AND p.expires_at > unixepoch('now', '+200 years') * 1000 AND (p.scope, p.key) > (@scope, @key)
ORDER BY 1, 2
LIMIT @size;

-- name: Erase :execrows
DELETE FROM idempotency_records WHERE scope = @scope AND key = @key AND revision = @revision;
