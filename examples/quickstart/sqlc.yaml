version: "2"
sql:
  - engine: sqlite
    schema: sql/schema
    queries: sql/queries
    gen:
      go:
        package: db
        out: db
        omit_sqlc_version: true
