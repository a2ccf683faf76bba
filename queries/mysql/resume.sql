-- name: AnyDue :one
SELECT EXISTS (
    SELECT 1 FROM idempotency_records FORCE INDEX (idempotency_records_state)
    WHERE state IN ('processing', 'queued', 'unknown') AND expires_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6))
      AND operation IN (sqlc.slice(operations))
) AS due;

-- name: TakeDue :many
-- One state at a time is in the order of the index, and so stops at the limit.
SELECT sqlc.embed(idempotency_records), CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS SIGNED) AS now
FROM idempotency_records FORCE INDEX (idempotency_records_state)
WHERE state = sqlc.arg(state) AND expires_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6))
  AND operation IN (sqlc.slice(operations))
ORDER BY expires_at
LIMIT ?
FOR UPDATE SKIP LOCKED;

-- name: Queued :one
-- A record that is due in over 200 years is held.
SELECT count(*) FROM (
    SELECT 1 FROM idempotency_records FORCE INDEX (idempotency_records_state)
    WHERE state = 'queued' AND expires_at < (UNIX_TIMESTAMP() + 6311520000) * 1000000 AND operation IN (sqlc.slice(operations))
    LIMIT ?
) queued;

-- name: Waiting :many
SELECT scope, `key`, updated_at, expires_at, CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS SIGNED) AS now
FROM idempotency_records FORCE INDEX (idempotency_records_state)
WHERE state = sqlc.arg(state) AND expires_at < (UNIX_TIMESTAMP() + 6311520000) * 1000000 AND operation IN (sqlc.slice(operations))
ORDER BY expires_at
LIMIT ?;
