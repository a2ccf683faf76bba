-- Operations are in hexadecimal, each between commas.

-- name: Due :many
-- One state at a time is in the order of the index, and so stops at the limit.
SELECT * FROM idempotency_records
WHERE state = @state AND expires_at <= @now AND instr(CAST(@operations AS TEXT), ',' || hex(operation) || ',') > 0
ORDER BY expires_at
LIMIT @batch;

-- name: Reserve :exec
UPDATE idempotency_records SET expires_at = @expires_at WHERE scope = @scope AND key = @key;

-- name: Queued :one
SELECT count(*) FROM (SELECT 1 FROM idempotency_records WHERE state = 'queued' AND expires_at < @held AND instr(CAST(@operations AS TEXT), ',' || hex(operation) || ',') > 0 LIMIT @most);

-- name: Waiting :many
SELECT scope, key, updated_at, expires_at FROM idempotency_records
WHERE state = @state AND expires_at < @held AND instr(CAST(@operations AS TEXT), ',' || hex(operation) || ',') > 0
ORDER BY expires_at
LIMIT @most;
