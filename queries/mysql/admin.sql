-- The operator's queries. 6311520000000000 microseconds are 200 years: a retryable
-- record that expires later has finished steps, and counts as partial.

-- name: Page :many
-- MariaDB would not seek for (scope, key) > (?, ?).
SELECT scope, `key`, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash,
    detail, CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS SIGNED) AS now
FROM idempotency_records FORCE INDEX (PRIMARY)
WHERE scope > sqlc.arg(scope) OR scope = sqlc.arg(scope) AND `key` > sqlc.arg(record_key)
ORDER BY scope, `key`
LIMIT ?;

-- name: PageUnresolved :many
-- The scope is sorted in pieces, since a sort reads only max_sort_length bytes of a value.
SELECT scope, `key`, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash,
    detail, CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS SIGNED) AS now
FROM idempotency_records FORCE INDEX (idempotency_records_state)
WHERE (state IN ('processing', 'queued', 'unknown') OR state = 'retryable' AND expires_at > UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) + 6311520000000000)
  AND (scope > sqlc.arg(scope) OR scope = sqlc.arg(scope) AND `key` > sqlc.arg(record_key))
ORDER BY LEFT(scope, 512), SUBSTRING(scope, 513), `key`
LIMIT ?;

-- name: CountUnresolved :many
-- The states are those of admin.NewEntry. The member "request" of the detail itself
-- comes after its last inner object.
SELECT operation,
    CONCAT(CASE
        WHEN state = 'retryable' THEN 'partial'
        WHEN state = 'queued' THEN 'queued'
        WHEN state = 'processing' AND expires_at > UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) THEN 'processing'
        WHEN expires_at <= updated_at + 6311520000000000 AND LOCATE('"request":true', SUBSTRING_INDEX(detail, '}', -2)) THEN 'resuming'
        ELSE 'unknown'
    END) AS standing,
    count(*) AS records,
    CAST(UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) - min(created_at) AS SIGNED) AS oldest,
    CAST(sum(state = 'processing' AND expires_at > UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6))
        AND updated_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) - CAST(sqlc.arg(stuck_after) AS SIGNED)) AS SIGNED) AS stuck
FROM idempotency_records FORCE INDEX (idempotency_records_state)
WHERE state IN ('processing', 'queued', 'unknown') OR state = 'retryable' AND expires_at > UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) + 6311520000000000
GROUP BY 1, 2;

-- name: CountFinished :many
-- It includes a state of a later release, so that the caller can report it.
SELECT operation, state, expires_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) AS expired, count(*) AS records
FROM idempotency_records
WHERE state NOT IN ('processing', 'queued', 'unknown', 'retryable') OR state = 'retryable' AND expires_at <= UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6)) + 6311520000000000
GROUP BY 1, 2, 3;
