-- Times come from clock_timestamp(), because now() is the time of BEGIN.
-- Durations are microseconds. A key's lock mixes in the table's OID, so that
-- tables in two schemas do not share locks.

-- name: Get :one
SELECT sqlc.embed(r), clock_timestamp()::timestamptz AS now
FROM idempotency_records r
WHERE scope = sqlc.arg(scope) AND key = sqlc.arg(key);

-- name: Locked :one
-- Looks at the lock without trying it, which would turn a first request away.
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
      AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
      AND ((classid::bigint << 32) | objid::bigint) = (sqlc.arg(lock)::bigint # 'idempotency_records'::regclass::bigint)
)::boolean;

-- name: Settings :one
-- What the service has set. The limits are in milliseconds, and zero for none.
SELECT
    (current_setting('synchronous_standby_names') <> '')::boolean AS has_standby,
    current_setting('default_transaction_isolation')::text AS isolation,
    (extract(epoch FROM current_setting('idle_in_transaction_session_timeout')::interval) * 1000)::bigint AS idle_limit,
    (extract(epoch FROM current_setting('statement_timeout')::interval) * 1000)::bigint AS statement_limit;

-- name: Enter :one
-- Tries the key's lock, if there is one, which only makes duplicates answer quickly.
-- The limits make the server end the transaction of a frozen process. Shorter ones stay.
SELECT
    (pg_try_advisory_xact_lock(sqlc.narg(lock_id)::bigint # 'idempotency_records'::regclass::bigint) IS FALSE)::boolean AS refused,
    now()::timestamptz AS began,
    current_setting('role')::text AS role,
    (current_setting('transaction_read_only') = 'on')::boolean AS read_only,
    current_setting('default_transaction_isolation')::text AS isolation
WHERE CASE WHEN current_setting('idle_in_transaction_session_timeout')::interval <> '0' AND current_setting('idle_in_transaction_session_timeout')::interval < sqlc.arg(most)::text::interval
    THEN true ELSE set_config('idle_in_transaction_session_timeout', sqlc.arg(most)::text, true) IS NOT NULL END
  AND CASE WHEN current_setting('statement_timeout')::interval <> '0' AND current_setting('statement_timeout')::interval < sqlc.arg(most)::text::interval
    THEN true ELSE set_config('statement_timeout', sqlc.arg(most)::text, true) IS NOT NULL END;

-- name: KeepLock :one
-- Takes the key's lock for the session, and returns its number, or zero.
SELECT (CASE WHEN pg_try_advisory_lock(l.id) THEN l.id ELSE 0 END)::bigint
FROM (SELECT sqlc.arg(lock)::bigint # 'idempotency_records'::regclass::bigint AS id) l;

-- name: EndLockWithTransaction :exec
SELECT CASE WHEN pg_try_advisory_xact_lock(sqlc.arg(id)::bigint) THEN pg_advisory_unlock(sqlc.arg(id)::bigint) END;

-- name: LockRefused :one
-- Tries the lock of a further key, as Enter does.
SELECT (NOT pg_try_advisory_xact_lock(sqlc.arg(lock)::bigint # 'idempotency_records'::regclass::bigint))::boolean;

-- name: RequireStandby :exec
-- Makes the commit wait for the standby, as Insert does.
SELECT true
WHERE CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) IS NOT NULL ELSE true END
  AND CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) IS NOT NULL ELSE true END;

-- name: HasLZ4 :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))::boolean;

-- name: UseLZ4 :exec
SELECT set_config('default_toast_compression', 'lz4', true);

-- name: CheckDeferred :exec
-- Runs the method's deferred triggers, while its role is still set.
SET CONSTRAINTS ALL IMMEDIATE;

-- name: SetRole :one
SELECT current_setting('role')::text AS previous, set_config('role', sqlc.arg(role)::text, true)::text AS role;

-- name: Finish :exec
-- A plain INSERT: if another request finished first, the unique violation must
-- abort the COMMIT queued behind it. So must a null created_at, which shows that
-- this is no longer the transaction in which the method began.
INSERT INTO idempotency_records (
    created_at, updated_at, expires_at, revision, owner, status,
    scope, key, operation, state, label, request_hash, body, detail
) VALUES (
    CASE WHEN now() = sqlc.arg(began)::timestamptz OR current_setting('idemgen.call', true) = 'on' THEN now() END,
    clock_timestamp(), clock_timestamp() + sqlc.arg(ttl)::bigint * interval '1 microsecond', sqlc.arg(revision), sqlc.arg(owner), sqlc.arg(status),
    sqlc.arg(scope), sqlc.arg(key), sqlc.arg(operation), sqlc.arg(state), sqlc.arg(label), sqlc.arg(request_hash), sqlc.arg(body), sqlc.arg(detail)
);

-- name: IsSame :one
-- Makes the test that Finish makes. A transaction that could not read now() has set idemgen.call.
SELECT ((now() = sqlc.arg(began)::timestamptz OR current_setting('idemgen.call', true) = 'on') IS TRUE)::boolean;

-- name: DeleteRevision :exec
-- Makes way for Finish. A rival's fresh record has another revision, and stays.
DELETE FROM idempotency_records
WHERE scope = sqlc.arg(scope) AND key = sqlc.arg(key) AND revision = sqlc.arg(revision)
  AND (state IN ('retryable', 'queued') OR state IN ('completed', 'failed') AND expires_at <= clock_timestamp());

-- name: Insert :one
-- This, Update and Renew turn synchronous_commit on: a claim that a crash or a
-- failover can take back would let the method run twice. They also let through the
-- warning that a wait for the standby was cancelled.
INSERT INTO idempotency_records (
    created_at, updated_at, expires_at, revision, owner, status,
    scope, key, operation, state, label, request_hash, body, detail
)
SELECT
    coalesce(sqlc.narg(created_at)::timestamptz, clock_timestamp()),
    clock_timestamp(), clock_timestamp() + sqlc.arg(ttl)::bigint * interval '1 microsecond', sqlc.arg(revision)::bigint, sqlc.arg(owner)::bigint, sqlc.arg(status)::integer,
    sqlc.arg(scope)::text, sqlc.arg(key)::text, sqlc.arg(operation)::text, sqlc.arg(state)::text, sqlc.arg(label)::text, sqlc.arg(request_hash)::bytea, sqlc.arg(body)::bytea, sqlc.arg(detail)::bytea
WHERE CASE WHEN sqlc.arg(state)::text = 'processing' THEN pg_try_advisory_xact_lock(sqlc.arg(lock)::bigint # 'idempotency_records'::regclass::bigint) ELSE true END
  AND CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) IS NOT NULL ELSE true END
  AND CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) IS NOT NULL ELSE true END
ON CONFLICT DO NOTHING
RETURNING created_at, updated_at, expires_at;

-- name: Update :one
UPDATE idempotency_records SET
    created_at = coalesce(sqlc.narg(created_at)::timestamptz, clock_timestamp()),
    updated_at = clock_timestamp(),
    expires_at = clock_timestamp() + sqlc.arg(ttl)::bigint * interval '1 microsecond',
    revision = sqlc.arg(revision), owner = sqlc.arg(owner), status = sqlc.arg(status), operation = sqlc.arg(operation), state = sqlc.arg(state),
    label = sqlc.arg(label), request_hash = sqlc.arg(request_hash), body = sqlc.arg(body), detail = sqlc.arg(detail)
WHERE scope = sqlc.arg(scope) AND key = sqlc.arg(key) AND revision = sqlc.arg(expect)
  AND CASE WHEN sqlc.arg(state) = 'processing' AND owner <> sqlc.arg(owner) THEN pg_try_advisory_xact_lock(sqlc.arg(lock)::bigint # 'idempotency_records'::regclass::bigint) ELSE true END
  AND CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) IS NOT NULL ELSE true END
  AND CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) IS NOT NULL ELSE true END
RETURNING created_at, updated_at, expires_at;

-- name: Renew :execrows
-- IS TRUE keeps the planner on the primary key, even if it expects no other lease.
UPDATE idempotency_records SET expires_at = clock_timestamp() + sqlc.arg(lease)::bigint * interval '1 microsecond'
WHERE scope = sqlc.arg(scope) AND key = sqlc.arg(key) AND owner = sqlc.arg(owner) AND (state = 'processing') IS TRUE
  AND CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) IS NOT NULL ELSE true END
  AND CASE WHEN current_setting('client_min_messages') = 'error' THEN set_config('client_min_messages', 'warning', true) IS NOT NULL ELSE true END;

-- name: Sweep :one
-- The DELETE's first condition is the one that is checked again if a row has just
-- been claimed. IS TRUE hides a condition from the planner, which would walk the
-- whole backlog for each batch if it had planned while there was none. now() lets
-- the index be used, and can only be early. Partitions repeat each other's ctid.
WITH due AS (
    SELECT d.tableoid::oid AS part, d.ctid::tid AS place FROM idempotency_records d
    WHERE d.state = sqlc.arg(state)::text AND d.expires_at >= sqlc.arg(start)::timestamptz AND d.expires_at <= now()
    ORDER BY d.expires_at
    LIMIT sqlc.arg(batch)::integer
    FOR UPDATE SKIP LOCKED
), gone AS (
    DELETE FROM idempotency_records r
    WHERE (r.state = sqlc.arg(state)::text AND r.expires_at <= now()) IS TRUE
      AND r.ctid = ANY (ARRAY(SELECT place FROM due))
      AND ((r.tableoid, r.ctid) IN (SELECT part, place FROM due)) IS TRUE
    RETURNING r.expires_at
)
SELECT count(*) AS deleted, coalesce(max(expires_at), sqlc.arg(start)::timestamptz)::timestamptz AS reached FROM gone;

-- name: WaitForLock :exec
SELECT pg_advisory_xact_lock(sqlc.arg(lock)::bigint);

-- name: ServerVersion :one
SELECT current_setting('server_version_num')::integer;

-- name: HoldsLock :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND granted AND pid = pg_backend_pid())::boolean;

-- name: UseRowAddresses :exec
-- Fails on a server or a table that lacks what Sweep, Due and UpdateGroup find rows by.
SELECT r.tableoid::oid, r.ctid::tid FROM idempotency_records r WHERE false;

-- name: HasMigrations :one
SELECT (to_regclass('idempotency_migrations') IS NOT NULL)::boolean;

-- name: HasSchema :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = sqlc.arg(name)::text)::boolean;

-- name: SchemaVersion :one
SELECT coalesce(max(version), 0)::integer FROM idempotency_migrations;
