-- Get, Insert and Update for several callers at once. A write that is not returned
-- was not applied, and is tried again alone.

-- name: EnterGroup :exec
-- A group must not wait for a lock. Nor may it be planned as a scan while the
-- table is small, since the plan is kept.
SELECT true
WHERE set_config('lock_timeout', '50ms', true) IS NOT NULL AND set_config('enable_seqscan', 'off', true) IS NOT NULL
  AND CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) IS NOT NULL ELSE true END
  AND CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) IS NOT NULL ELSE true END;

-- name: GetGroup :many
-- OFFSET 0 keeps it to one look-up for each key.
SELECT r.created_at, r.updated_at, r.expires_at, r.revision, r.owner, r.status,
    r.scope, r.key, r.operation, r.state, r.label, r.request_hash, r.body, r.detail, clock_timestamp()::timestamptz AS now
FROM (SELECT unnest(sqlc.arg(scopes)::text[]) AS scope, unnest(sqlc.arg(keys)::text[]) AS key) w,
LATERAL (SELECT * FROM idempotency_records f WHERE f.scope = w.scope AND f.key = w.key OFFSET 0) r;

-- name: InsertGroup :many
-- created is in Unix microseconds, and zero for now.
INSERT INTO idempotency_records (
    created_at, updated_at, expires_at, revision, owner, status,
    scope, key, operation, state, label, request_hash, body, detail
)
SELECT
    coalesce(timestamptz 'epoch' + nullif(w.created, 0) * interval '1 microsecond', clock_timestamp()),
    clock_timestamp(), clock_timestamp() + w.ttl * interval '1 microsecond', w.revision, w.owner, w.status,
    w.scope, w.key, w.operation, w.state, w.label, w.request_hash, w.body, w.detail
FROM (
    SELECT unnest(sqlc.arg(created)::bigint[]) AS created, unnest(sqlc.arg(ttls)::bigint[]) AS ttl, unnest(sqlc.arg(revisions)::bigint[]) AS revision,
        unnest(sqlc.arg(owners)::bigint[]) AS owner, unnest(sqlc.arg(statuses)::integer[]) AS status,
        unnest(sqlc.arg(scopes)::text[]) AS scope, unnest(sqlc.arg(keys)::text[]) AS key, unnest(sqlc.arg(operations)::text[]) AS operation,
        unnest(sqlc.arg(states)::text[]) AS state, unnest(sqlc.arg(labels)::text[]) AS label, unnest(sqlc.arg(hashes)::bytea[]) AS request_hash,
        unnest(sqlc.arg(bodies)::bytea[]) AS body, unnest(sqlc.arg(details)::bytea[]) AS detail,
        unnest(sqlc.arg(locks)::bigint[]) AS lock_id
) w
WHERE CASE WHEN w.state = 'processing' THEN pg_try_advisory_xact_lock(w.lock_id # 'idempotency_records'::regclass::bigint) ELSE true END
ON CONFLICT DO NOTHING
RETURNING revision, created_at, updated_at, expires_at;

-- name: UpdateGroup :many
-- The row is found by its place, and CASE hides the rest from the planner, so that
-- no join reads the table. Partitions repeat each other's ctid.
UPDATE idempotency_records r SET
    created_at = coalesce(timestamptz 'epoch' + nullif(w.created, 0) * interval '1 microsecond', clock_timestamp()),
    updated_at = clock_timestamp(), expires_at = clock_timestamp() + w.ttl * interval '1 microsecond',
    revision = w.revision, owner = w.owner, status = w.status, operation = w.operation, state = w.state,
    label = w.label, request_hash = w.request_hash, body = w.body, detail = w.detail
FROM (
    SELECT unnest(sqlc.arg(created)::bigint[]) AS created, unnest(sqlc.arg(ttls)::bigint[]) AS ttl, unnest(sqlc.arg(revisions)::bigint[]) AS revision,
        unnest(sqlc.arg(owners)::bigint[]) AS owner, unnest(sqlc.arg(statuses)::integer[]) AS status,
        unnest(sqlc.arg(scopes)::text[]) AS scope, unnest(sqlc.arg(keys)::text[]) AS key, unnest(sqlc.arg(operations)::text[]) AS operation,
        unnest(sqlc.arg(states)::text[]) AS state, unnest(sqlc.arg(labels)::text[]) AS label, unnest(sqlc.arg(hashes)::bytea[]) AS request_hash,
        unnest(sqlc.arg(bodies)::bytea[]) AS body, unnest(sqlc.arg(details)::bytea[]) AS detail,
        unnest(sqlc.arg(locks)::bigint[]) AS lock_id, unnest(sqlc.arg(expects)::bigint[]) AS expect
) w
WHERE r.ctid = (SELECT f.ctid FROM idempotency_records f WHERE f.scope = w.scope AND f.key = w.key)
  AND CASE
    WHEN r.revision <> w.expect OR r.scope <> w.scope OR r.key <> w.key THEN false
    WHEN w.state = 'processing' AND r.owner <> w.owner THEN pg_try_advisory_xact_lock(w.lock_id # 'idempotency_records'::regclass::bigint)
    ELSE true
  END
RETURNING r.revision, r.created_at, r.updated_at, r.expires_at;

-- name: TakeTable :exec
-- Fails at once where a read would wait, as behind an ALTER TABLE. It comes before the
-- statements that ride on another caller's commit, whose answer must not wait for them.
LOCK TABLE idempotency_records IN ACCESS SHARE MODE NOWAIT;
