-- The queries of methods whose requests are stored. Durations are microseconds, and
-- operations are a JSON array, which every driver can send.

-- name: Due :one
-- Returns a JSON list of storage.Due: one row, so that it needs no transaction around
-- it. Each state is read in the order of the index, to stop at the limit. A
-- reservation that is lost does no harm, so its commit waits for no disk or standby.
WITH due AS MATERIALIZED (
    SELECT d.part, d.place, d.expires_at
    FROM unnest(ARRAY['processing', 'queued', 'unknown']) AS s(state), LATERAL (
        SELECT c.tableoid::oid AS part, c.ctid::tid AS place, c.expires_at FROM idempotency_records c
        WHERE c.state = s.state COLLATE "C" AND c.expires_at <= now() AND jsonb_exists(sqlc.arg(operations)::text::jsonb, c.operation)
        ORDER BY c.expires_at
        LIMIT sqlc.arg(batch)::integer
        FOR UPDATE SKIP LOCKED
    ) d
    ORDER BY d.expires_at
    LIMIT sqlc.arg(batch)::integer
), reserved AS (
    UPDATE idempotency_records r SET expires_at = clock_timestamp() + sqlc.arg(reserve)::bigint * interval '1 microsecond'
    FROM due
    WHERE r.tableoid = due.part AND r.ctid = due.place
    RETURNING due.expires_at AS was_due, json_build_object(
        'ID', json_build_object('Scope', r.scope, 'Key', r.key),
        'View', json_build_object('Now', clock_timestamp(), 'Record', json_build_object(
            'State', r.state, 'Operation', r.operation, 'Revision', r.revision, 'Owner', r.owner, 'Label', r.label, 'Status', r.status,
            'Hash', encode(r.request_hash, 'base64'), 'Body', encode(r.body, 'base64'), 'Detail', encode(r.detail, 'base64'),
            'CreatedAt', r.created_at, 'UpdatedAt', r.updated_at, 'ExpiresAt', due.expires_at
        ))
    ) AS item
)
SELECT coalesce(json_agg(item ORDER BY was_due), '[]')::text AS list FROM reserved
WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL;

-- name: Queued :one
-- The order keeps the planner on the index.
SELECT count(*) FROM (
    SELECT 1 FROM idempotency_records
    WHERE state = 'queued' AND expires_at < now() + interval '200 years' AND jsonb_exists(sqlc.arg(operations)::text::jsonb, operation)
    ORDER BY expires_at
    LIMIT sqlc.arg(most)::bigint
) queued;

-- name: Waiting :one
-- Returns a line for each record: its state, the time until it is due, its pause, its scope and its key.
SELECT coalesce(string_agg(concat_ws('|', s.state,
    (date_part('epoch', w.expires_at - now()) * 1000000)::bigint,
    (date_part('epoch', w.expires_at - w.updated_at) * 1000000)::bigint, w.scope, w.key), chr(10)), '')::text AS list
FROM unnest(ARRAY['processing', 'queued', 'unknown']) AS s(state), LATERAL (
    SELECT c.scope, c.key, c.updated_at, c.expires_at FROM idempotency_records c
    WHERE c.state = s.state COLLATE "C" AND c.expires_at < now() + interval '200 years' AND jsonb_exists(sqlc.arg(operations)::text::jsonb, c.operation)
    ORDER BY c.expires_at
    LIMIT sqlc.arg(most)::bigint
) w;
