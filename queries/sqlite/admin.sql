-- name: Page :many
-- A CAST on these parameters would make SQLite seek by the scope alone.
SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at
FROM idempotency_records
WHERE (scope, key) > (@scope, @key)
ORDER BY scope, key
LIMIT @size;

-- name: PageUnresolved :many
SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at
FROM idempotency_records INDEXED BY idempotency_records_state
WHERE state IN ('processing', 'unknown') AND (scope, key) > (@scope, @key)
ORDER BY scope, key
LIMIT @size;

-- name: Erase :execrows
DELETE FROM idempotency_records WHERE scope = @scope AND key = @key AND revision = @revision;
