version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: {package: pgqueries, out: internal/pgqueries, omit_unused_structs: true, omit_sqlc_version: true}
  - engine: mysql
    schema: schema.sql
    queries: queries.sql
    gen:
      go: {package: myqueries, out: internal/myqueries, omit_unused_structs: true, omit_sqlc_version: true}
