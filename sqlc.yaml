version: "2"
sql:
  - engine: postgresql
    schema: queries/postgres/migrations
    queries: [queries/postgres/records.sql, queries/postgres/admin.sql, queries/postgres/resume.sql, queries/postgres/groups.sql]
    gen:
      go:
        package: db
        out: runtime/pgstore/internal/db
        sql_package: pgx/v5
        omit_unused_structs: true
        omit_sqlc_version: true
        overrides:
          - db_type: timestamptz
            go_type: time.Time
          - db_type: pg_catalog.timestamptz
            go_type: time.Time
  - engine: sqlite
    schema: queries/sqlite/migrations
    queries: [queries/sqlite/records.sql, queries/sqlite/admin.sql, queries/sqlite/resume.sql]
    gen:
      go:
        package: db
        out: runtime/sqlitestore/internal/db
        emit_prepared_queries: true
        omit_unused_structs: true
        omit_sqlc_version: true
  - engine: mysql
    schema: queries/mysql/migrations
    queries: [queries/mysql/records.sql, queries/mysql/admin.sql, queries/mysql/resume.sql]
    gen:
      go:
        package: db
        out: runtime/mysqlstore/internal/db
        omit_unused_structs: true
        omit_sqlc_version: true
        overrides:
          - {column: idempotency_records.scope, go_type: string}
          - {column: idempotency_records.key, go_type: string}
          - {column: idempotency_records.operation, go_type: string}
          - {column: idempotency_records.state, go_type: string}
          - {column: idempotency_records.label, go_type: string}
          - {column: idempotency_records.body, go_type: {type: byte, slice: true}}
          - {column: idempotency_records.detail, go_type: {type: byte, slice: true}}
