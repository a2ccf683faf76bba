-- The operator's queries. Durations are microseconds. A retryable record that
-- expires in over 200 years has finished steps, and counts as partial.

-- name: Page :many
SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash,
    (CASE WHEN state NOT IN ('completed', 'failed') THEN detail END)::bytea AS detail, statement_timestamp()::timestamptz AS now
FROM idempotency_records
WHERE (scope, key) > (sqlc.arg(scope)::text, sqlc.arg(key)::text)
ORDER BY scope, key
LIMIT sqlc.arg(size)::integer;

-- name: PageUnresolved :many
-- MATERIALIZED keeps the planner on the index by state, where
-- the order and the limit would tempt it to walk the whole primary key.
WITH unresolved AS MATERIALIZED (
    SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash, detail
    FROM idempotency_records
    WHERE state IN ('processing', 'queued', 'unknown') OR state = 'retryable' AND expires_at > now() + interval '200 years'
)
SELECT scope, key, operation, state, label, status, revision, created_at, updated_at, expires_at, request_hash,
    detail, statement_timestamp()::timestamptz AS now
FROM unresolved
WHERE (scope, key) > (sqlc.arg(scope)::text, sqlc.arg(key)::text)
ORDER BY scope, key
LIMIT sqlc.arg(size)::integer;

-- name: CountUnresolved :many
-- The states are those of admin.NewEntry. The pattern finds the member "request" of
-- the detail itself: no object follows it. A cast to json would refuse some details.
SELECT operation,
    (CASE
        WHEN state = 'retryable' THEN 'partial'
        WHEN state = 'queued' OR state = 'processing' AND expires_at > now() THEN state
        WHEN expires_at <= updated_at + interval '200 years' AND encode(detail, 'escape') ~ '"request":true[^}]*}$' THEN 'resuming'
        ELSE 'unknown'
    END)::text AS state,
    count(*) AS records,
    (extract(epoch FROM now() - min(created_at)) * 1000000)::bigint AS oldest,
    count(*) FILTER (
        WHERE state = 'processing' AND expires_at > now() AND updated_at <= now() - sqlc.arg(stuck_after)::bigint * interval '1 microsecond'
    ) AS stuck
FROM idempotency_records
WHERE state IN ('processing', 'queued', 'unknown') OR state = 'retryable' AND expires_at > now() + interval '200 years'
GROUP BY 1, 2;

-- name: CountFinished :many
-- It includes a state of a later release, so that the caller can report it.
SELECT operation, (CASE WHEN state IN ('completed', 'failed', 'retryable') AND expires_at <= now() THEN 'expired' ELSE state END)::text AS state, count(*) AS records
FROM idempotency_records
WHERE state NOT IN ('processing', 'queued', 'unknown', 'retryable') OR state = 'retryable' AND expires_at <= now() + interval '200 years'
GROUP BY 1, 2;

-- name: Erase :execrows
DELETE FROM idempotency_records
WHERE scope = sqlc.arg(scope) AND key = sqlc.arg(key) AND revision = sqlc.arg(revision);

-- name: Transactions :many
-- A key's lock is known from a service's own by its top 16 bits.
SELECT DISTINCT
    a.pid::integer AS pid,
    l.virtualtransaction::text AS id,
    (coalesce(a.state, 'disabled') = 'disabled')::boolean AS hidden,
    coalesce(a.application_name, '')::text AS application,
    coalesce(host(a.client_addr), '')::text AS client,
    coalesce(a.state, '')::text AS state,
    coalesce(extract(epoch FROM statement_timestamp() - a.xact_start) * 1000000, 0)::bigint AS age
FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
WHERE l.locktype = 'advisory' AND l.granted AND l.objsubid = 1 AND l.classid::bigint >> 16 = 7652
  AND a.datname = current_database();
