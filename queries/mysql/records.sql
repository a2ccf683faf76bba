-- Times and durations are microseconds, by the server's clock and in no time zone.
-- The statements on a list of records are built in runtime/mysqlstore/statements.go.

-- name: Get :one
SELECT sqlc.embed(idempotency_records), CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS SIGNED) AS now
FROM idempotency_records
WHERE scope = sqlc.arg(scope) AND `key` = sqlc.arg(record_key);

-- name: TryRow :exec
SELECT revision FROM idempotency_records
WHERE scope = sqlc.arg(scope) AND `key` = sqlc.arg(record_key)
FOR UPDATE NOWAIT;

-- name: Locked :one
SELECT IS_USED_LOCK(sqlc.arg(name)) IS NOT NULL AS locked;

-- name: TryLock :one
SELECT coalesce(GET_LOCK(sqlc.arg(name), 0), 0) = 1 AS taken;

-- name: Renew :execrows
UPDATE idempotency_records FORCE INDEX (PRIMARY)
SET expires_at = UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) + CAST(sqlc.arg(lease) AS SIGNED)
WHERE scope = sqlc.arg(scope) AND `key` = sqlc.arg(record_key) AND owner = sqlc.arg(owner) AND state = 'processing';

-- name: TakeExpired :many
SELECT scope, `key`, revision FROM idempotency_records FORCE INDEX (idempotency_records_state)
WHERE state IN ('completed', 'failed', 'retryable') AND expires_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6))
LIMIT ?
FOR UPDATE SKIP LOCKED;

-- name: SchemaVersion :one
SELECT CAST(coalesce(max(version), 0) AS SIGNED) FROM idempotency_migrations;
