// Idemgen generates wrappers that guard annotated methods with idempotency keys.
//
//	//go:generate go tool idemgen
//
//	//idempotent:scope=tenant
//	func (s *Service) Create(ctx context.Context, req CreateOrder) (Order, error)
//
// Run idemgen -h for the options and flags. The manual, in the folder docs, shows their
// use. This page has the details.
//
// # Writing an annotation
//
//   - Start every line of options with //idempotent:.
//
//   - Write each option as name=value, with spaces between options.
//
//   - Put a value that contains a space in double quotes. There are no escapes.
//
//   - The generator reports an error for anything unknown, repeated, misplaced or nearly
//     right, such as // idempotent:scope=x. To mention an annotation in a method's
//     comment, put it in backquotes.
//
//   - Write durations as in Go. They may also start with days: 7d, 1d12h. The generator
//     prints a note for a ttl= under an hour.
//
//   - op= and keyspace= take up to 200 characters: ASCII letters, digits and . _ / : -.
//
//   - Name a field by its Go name. It must be exported. It may be promoted, or nested in
//     structs and pointers, but not in slices or maps. If a pointer on the way to the
//     field is nil, the field counts as absent.
//
//   - A key, label or scope field must be a string, an integer, an encoding.TextMarshaler,
//     or a pointer to one of these.
//
//   - Each scope name becomes a field of the generated Scopes struct: tenant becomes
//     Tenant, and api_key becomes APIKey. A scope that comes from a request field has no
//     field there, so the struct may be empty.
//
//   - A route's method is POST, PUT, PATCH, DELETE or GET, or is left out.
//
//   - A method with a result cannot use the status 204 or 205.
//
//   - You cannot combine async=true with nokey=run or status=202.
//
//   - The only unknown= that you can combine with reconcile= is unknown=resume.
//
//   - For a module's root package, the default op= starts with the package's name.
//
//   - A plain handler cannot have hash=, keyfield=, label=, status=, decode=, reconcile=,
//     rebuild=, unknown=resume, async=true or a scope from a field. It gets no direct
//     call, and the wildcards of its route need no fields.
//
// # Signatures
//
// One type may have both leased and transactional methods, but only one kind of
// transaction. The generator refuses:
//
//   - Any other database handle as a parameter, such as a pool or a type that embeds
//     *Queries.
//   - A parameter of your own interface type, if the method has a route and no decode=.
//     JSON cannot fill it.
//   - An annotation on a generic type. Instead, annotate an interface with concrete types,
//     which an instance of the generic type implements.
//
// Over HTTP, fields come from the JSON body. These tags take a field from another place,
// and accept these types:
//
//   - path:"id": strings, bools, integers, floats, encoding.TextUnmarshalers, and pointers
//     to them.
//
//   - query:"x", header:"X": the same, and slices of them.
//
// The tags work only on the request's own fields and its promoted fields.
//
// Every wildcard of the route needs a path field, and every path field needs a wildcard.
//
// A client may repeat a header, or send a list such as X-Shards: 1,2. The wrapper never
// splits a line that is valid as one value. So a []string gets one element for each line,
// with any commas in it.
//
// A single value such as a time.Time counts as a named parameter, although it is a struct.
//
// A struct next to other parameters is one member of the body. For example, (ctx, id
// string, req Update) takes {"req": {...}}. That struct cannot have path, query or header
// tags, and the wrapper does not call its Validate. For a flat body, make id a field of
// Update.
//
// If a method is named Shutdown or RegisterRoutes, the name of its direct call starts
// with Call. If the service already has a method with the name of a batch call, that
// batch call is not generated.
//
// If a scope comes from a request field, a look-up takes it before the key:
//
//	LookupCreate(ctx, tenant, key)
//
// # Hashed fields that are refused
//
// The generator reports an error if the hash would cover:
//
//   - a channel, a function, a complex number or a uintptr;
//   - a type that holds only functions or channels, even if it has a marshaller;
//   - a struct with only unexported fields and no marshaller;
//   - a struct that loses fields because it inherits the marshaller of an embedded type,
//     such as struct{ decimal.Decimal; Currency string }.
//
// # Results that are refused
//
// The generator reports an error if the result of a method or of a step contains:
//
//   - an interface other than any, such as io.Reader or error;
//   - a channel, a function, a complex number, or a map whose keys cannot be JSON names;
//   - a struct with only unexported fields and no marshaller;
//   - a map that holds by value a type whose marshaller has a pointer receiver, such as
//     map[string]big.Int;
//   - a type that marshals itself to text or a scalar, and has no unmarshaller;
//   - a struct that loses fields because it inherits the marshaller of an embedded type,
//     such as struct{ time.Time; ID int }.
//
// # Stored requests
//
// With unknown=resume or async=true, the wrapper stores the whole request, also the fields
// that are not hashed. The method later gets exactly that request. Only two things are
// lost: the monotonic reading of a time, and the fact that two pointers were the same.
//
// The generator reports an error if such a request has:
//
//   - an unexported field, because Validate may fill it in. Export the field and tag it
//     json:"-";
//   - a channel, a function, a complex number, a uintptr, or an interface other than any.
//
// A nested struct may contain these if it has both a marshaller and an unmarshaller
// (binary, gob, text or JSON), as big.Int does.
//
// The wrapper checks two more rules at run time. A request that breaks one gets
// request-invalid before the claim.
//
//   - Each value of such a nested struct must be equal after marshalling and
//     unmarshalling. The test is reflect.DeepEqual, or the type's own Equal or Cmp.
//   - An any may hold only strings, bools, numbers, times, json.Number, json.RawMessage
//     and big.Int, and pointers, slices and maps of these.
//
// # Output
//
// -check fails if a generated file is out of date, missing or no longer needed. That
// includes the file of -openapi, and the migration and queries of -sqlc. You cannot use
// -accept with -check, or in a //go:generate line. GOFLAGS, GOOS and GOARCH apply as for
// go build.
//
// For each file that changes, the generator prints every method's guarantee, the fields
// that its hash leaves out, and any Validate method that will not be called.
//
// If it finds errors, it prints all of them, writes no file, and exits with status 2:
//
//	orders/service.go:41:39: hash: CreateOrder has no field "ProductId"
//		did you mean ProductID?
//
// To run the generator from Go, use the package github.com/idemgen/idemgen/generator.
//
// The generator reads your package as if its own output were not there. The package does
// not have to compile. It must parse, and the types in annotated signatures must be known.
//
//   - One run repairs output that is missing, out of date, empty or full of merge markers.
//   - When you remove the last annotation, the generator removes its output.
//   - It does not touch a file that is up to date, whatever line endings the file has.
//   - It does not touch a file that has the output's name but not the generator's header.
//   - In idempotent.lock it repairs only a merge conflict, because that file holds history
//     that the source does not show.
//
// # The vet command
//
// idemgen vet runs go vet with idemgen's analyzer instead of the usual ones. It exits 1 if
// it finds any of these:
//
//   - A bad annotation or signature, as in hash=amount.
//
//   - A finding of the transaction checks, as in s.pool.Exec(...).
//
//   - A write to the request, as in w.ID = id.
//
//   - A hashed field, or the label field, with the name of a secret, as in Password, CVV,
//     APIKey.
//
// idemgen vet -fix applies each "did you mean" suggestion.
//
// If a transaction finding is in another package, it is reported at the annotated type.
//
// To accept a field with the name of a secret, mark it with //idemgen:ignore.
//
// go vet -vettool="$(go tool -n idemgen)" ./... does the same as idemgen vet. Other
// analysis drivers can use generator/analyzer.New().
//
// # What the transaction checks allow
//
//   - A plain read. This is a constant SELECT with no data-modifying WITH, no INTO, no
//     locking clause, no NEXT VALUE FOR and no /*! */ comment. It may call only common
//     built-in functions that change nothing. sqlc's queries are constants.
//   - A branch that runs only when there is no transaction, as in a helper that falls back
//     to the pool.
//   - A function that you pass to idempotent.AfterCommit.
//
// # What the transaction checks read
//
//   - They know pgx, database/sql, sqlc, sqlx, GORM, bun and ent.
//   - They follow calls into every package of your module, and from your interfaces to
//     their implementations. For an annotated interface, they check each implementation.
//   - They skip test files and mocks. A mock is a type with Mock, Fake or Stub in its
//     name, or code in a folder such as mocks.
//   - They tell a handle from a pool by the value that your module puts in a field. If the
//     module does not show it, a *sql.DB or *sqlx.DB counts as a pool, and a *sqlhandle.DB
//     as a handle. Any other type counts as a pool, except in a method with tx=.
//
// The transaction checks may need a package that the annotated package does not import,
// such as one that may implement its interface. They then run the go command again.
// idemgen ./... avoids this, because it loads every package at the start.
//
// # What the transaction checks do not see
//
// Package runtime/idemtest finds these in a test, by interrupting your real handler and
// counting its effects:
//
//   - Code in other modules, calls made by reflection, and handlers that a router calls
//     for the method.
//   - A write through the other driver, such as a *sql.DB in a pgx method. The checks
//     assume that it goes to another database.
//   - Handlers behind the middleware or an RPC interceptor. Only annotated methods are
//     checked.
//   - A statement that was prepared before the call.
//   - A view that calls a function which writes.
//   - Which context key a WithTxContext function sets. If the module has such a function,
//     even in a test, the checks assume that any transaction read from the context is the
//     call's transaction.
//   - GORM without WithContext, which the handle refuses at run time; the pools of GORM's
//     dbresolver; ent's hooks.
//
// # Writes to the request
//
// A replay returns only the method's result. So the generator stops if a method writes to
// its caller's request, through a pointer, a slice or a map: w.ID = id, Scan(&w.ID) or
// GORM's Create(w). Change a copy, and return it.
//
// The check follows calls through your module. It skips a method that returns a result and
// has a route or takes a protobuf message, because each attempt then decodes a new
// request. If no caller uses the request again, add //idemgen:ignore.
//
// # Changes that the lock lets pass
//
// A member is a field of a request or a result, under its JSON name.
//
//   - Add an operation or a step.
//   - Add a request field. It must stay zero when a client does not send it.
//   - Add a member to a result. It is zero in older records.
//   - Add a pointer member to a step's result. It is nil in older records. A type from
//     another module may gain any member.
//   - Add a last constant, or rename a constant. The other constants keep their values.
//   - Remove a member from a result, or from a step's result.
//   - Reorder fields, or rename or move a type. If the type has a marshaller, leave an
//     alias under its old name until you have generated.
//   - Rename a Go field and keep its JSON name.
//   - Widen an integer.
//   - Change a value to a pointer, if it is not hashed, and not in a stored request.
//   - Lengthen ttl.
//   - Change timeout, wait, status, label, nokey or isolation.
//   - Change hash=. Each record is compared on the list that it was made with. An older
//     instance may answer 503 for a newer record.
//   - Add rebuild=.
//   - Change a result that has always been made by rebuild=.
//   - Add reconcile= or async=true.
//   - Change between transactional and unknown=hold.
//   - Change from unknown=rerun to unknown=resume.
//
// # Changes that the lock stops
//
//   - Add a request field that a list in hash= does not mention. If you accept it, a retry
//     would be replayed although that field differs. The safe way: list it, or leave it
//     out by name: hash=Amount,-Note.
//
//   - Remove or rename a request member, or a named parameter. If you accept it, a retry
//     would get 503. The safe way: keep it until no client sends it.
//
//   - Change a request member's type, or idempotent:"-" inside a hashed field. If you
//     accept it, a retry would get 503. The safe way: add a new member, or a new method.
//
//   - Add a path field. If you accept it, a retry would get 503. The safe way: add a new
//     member, or a new method.
//
//   - Rename or move a member of a result, or of a step's result. If you accept it, a
//     retry would get 503; the log names the member. The safe way: keep the JSON name in
//     the tag.
//
//   - Change such a member's type, or add or remove the whole result. If you accept it, a
//     retry would fail to read the record. The safe way: add a new member.
//
//   - Add a member that is not a pointer to a step's result, or to a ref= value. If you
//     accept it, a retry would act on a zero that was never stored. The safe way: use a
//     pointer, or optional in protobuf, and handle nil.
//
//   - Change the value of a constant, or remove it. If you accept it, a retry would run as
//     another kind of request, or get 422. The safe way: add new constants last. Mark a
//     count or a limit with //idemgen:ignore.
//
//   - Rename a protobuf enum's value, or renumber a field. If you accept it, a retry would
//     fail to read the record, or get 422. The safe way: keep names and numbers.
//
//   - Rename or remove a step or a downstream key. If you accept it, a retry would repeat
//     its effect. The safe way: keep the name. Before you remove it, wait until no record
//     is unfinished.
//
//   - Rename or move a method, its type or its package; change op=. If you accept it, a
//     retry would get 422 key-reused. The safe way: add the op= that the message gives.
//
//   - Remove a method or its annotation. If you accept it, a retry would lose its answer.
//     The safe way: stop its traffic, wait for ttl, and then accept.
//
//   - Change the names, order or sources in scope=; change keyspace= or keyfield=. If you
//     accept it, a retry would run again, or get 422. The safe way: add a new method, and
//     send new requests to it.
//
//   - Shorten ttl. If you accept it, a retry would run again, if it comes late. The safe
//     way: accept when no client retries that late.
//
//   - Remove rebuild=, or change ref=. If you accept it, a retry would get 503, or another
//     result. The safe way: add a new method.
//
//   - Start to use unknown=rerun or unknown=resume. If you accept it, a retry would repeat
//     an attempt whose code was not safe to repeat. The safe way: deploy downstream keys,
//     settle the unknown records, and then accept.
//
//   - Go back to holding unknown outcomes. If you accept it, a retry would wait for an
//     operator. The safe way: settle the unknown records, and then accept.
//
//   - Stop running a method in the background. If you accept it, a retry would be needed
//     to finish each stored request. The safe way: accept when no record is unfinished.
//
// Constants count if a record holds or hashes their type: an integer type from outside the
// standard library, or a string type of your module.
//
// You may remove a header or query field that was never hashed or stored.
//
// If you remove one result member and add an unrelated one, that looks like a rename. Run
// the generator between the two edits.
//
// To move a method to another package, generate for both packages in one run, as "go tool
// idemgen ./..." does. The method's lines then move to the other lock. When you move a
// package, move its lock too.
//
// # Merging the lock
//
// If Git leaves a conflict in the lock, resolve your own code and run go generate. It
// keeps both sides, because either branch may have been deployed. It stops only if the
// sides contradict each other, such as with two types for one member. Then delete the line
// that was not deployed.
//
// # Reading the lock
//
// Warning: Never edit a first-hash line. The method's downstream keys are computed from
// it. If they change, a provider sees a retry as a new request.
//
// Each line names a method and gives one fact about it. Characters that are special in the
// file are escaped as in a URL.
//
//   - "format 2": the version of the method's lines. The generator adds what an older lock
//     lacks.
//
//   - "constants request.kind Charge=0 Refund=1": the constants of a member's type. Those
//     of a map's keys are in brackets.
//
//   - "request.amount int64 hashed #3": a member, its type, whether it is hashed, and its
//     protobuf number. tagged marks a nested member with idempotent:"-".
//
//   - "request.shipping object=request.billing": shipping has the same members as billing.
//
//   - "request.price.(stored).cents int64": a part of a type that has a marshaller, in a
//     stored request.
//
//   - "step:charge.id string": a member of the result of the step charge. If steps share a
//     name, each type follows it: step:*(Charge).
//
//   - "first-hash -note amount": the first list of hashed fields. - marks a field that is
//     not hashed.
//
//   - "earlier +currency !note": a later list, written as changes to the first: + is
//     added, and ! is removed.
//
//   - "hash +currency": the current list, written in the same way. It lets a merge keep
//     the list of each branch.
//
//   - "dropped result.total int64": a member that was removed, and that records may still
//     have.
//
// You may delete an earlier or dropped line when the last record from that time has
// expired.
//
// To start again before your first deploy, delete the lock and run idemgen -accept.
//
// If a method has a build constraint, the lock shows the constraint after an @. The method
// stays in the lock when you generate for another build.
//
// # OpenAPI
//
// One run writes the whole file, so name all of the API's packages in that run. idemgen
// refuses to drop a package from the file while that package still has annotations. It
// also refuses to overwrite a file that it did not write.
//
// You may edit these parts in the file itself: info, servers, security, tags, externalDocs
// and components.securitySchemes. Later runs keep their values, but not YAML comments.
// They replace everything else.
//
// The generator cannot see the options that you pass to the constructor. So the file
// describes the defaults, even if you use AllowUnknownFields, WithConflictStatus,
// WithKeyValidator or WithProblemWriter.
//
// The file describes:
//
//   - Summary and description: the method's doc comment, then the key's format, length and
//     retention.
//   - The Idempotency-Key header: required; optional with nokey=run; absent with
//     keyfield=.
//   - x-idempotency: keyRequired and retentionSeconds, for tools.
//   - Parameters: fields tagged path, query or header.
//   - Request and response schemas: the Go types, as encoding/json treats them.
//   - Descriptions of schemas and members: the comments on types and fields in your own
//     module.
//   - A 202 with the code in-progress: present with async=true.
//   - The wrapper's errors: each status, with its codes under x-problem-codes.
//   - The method's own errors: a default response.
//
// A route without a method is described as POST. A route's host is left out.
//
// In the schemas:
//
//   - A request schema refuses unknown members. It requires no member, except a key field.
//   - A response schema requires every member that is always written.
//   - A type that is used in both requests and responses gets two schemas, such as Order
//     and OrderInput.
//   - Pointers, slices and maps may be null.
//   - A type with its own MarshalJSON or UnmarshalJSON may be any JSON value, except for
//     time.Time and big.Int. A type with only a text form is a string.
//   - A protobuf message is described as protojson. Its schema requires no member, and
//     allows unknown members.
//   - The media type is */* for the request of a decode= method, and for the request and
//     response of a plain handler.
//
// # The sqlc config
//
// The FILE of -sqlc can be YAML or JSON, in version 1 or 2. Its settings "schema" and
// "queries" can each be a file, a folder, a pattern or a list of these.
//
// idemgen makes only one kind of change to an existing config. If sqlc would not read a
// new file, idemgen adds that file's path to one entry, and tells you. Your comments and
// layout stay as they are.
//
// If FILE does not exist, idemgen writes it. The new config uses the folders db/migrations
// and db/queries, and the Go package db.
//
// Choose the engine with -sqlc-engine postgresql, mysql or sqlite. For MariaDB, use mysql.
// The default is PostgreSQL with pgx. If a method takes a *sql.Tx, there is no default,
// because all three engines have one.
//
// If the config has several entries, idemgen looks for one for each annotated package:
//
//  1. It keeps the entries whose engine fits. A method that uses pgx needs PostgreSQL.
//  2. Of those, it prefers the entry that generates the *Queries that the package's
//     methods take.
//  3. Then it prefers the entry that already has the package's queries from an earlier
//     run.
//
// If more than one entry is left, idemgen stops and prints a flag for each:
//
//	sqlc.yaml: cannot tell which entry is for the database that holds the records of users
//		add one of:
//			-sqlc-entry users/db  (entry 1, postgresql, schema "schema/001_users.sql")
//			-sqlc-entry orders/db  (entry 2, postgresql, schema "schema/002_orders.sql")
//
// -sqlc-entry takes an entry's number (from 1), its name, package or out, or one of its
// schema or queries paths. The value must fit only one entry. The flag applies to every
// package of that run.
//
// # The migration for sqlc
//
// Warning: If your schema file is a dump, the next dump loses the statements that idemgen
// adds to it. Copy them into a migration of your own. idemgen accepts a dump that has the
// table.
//
// idemgen adds the migration once, in the style of the files around it. It never edits a
// migration. The down migration keeps the table, because without its records a retry runs
// the method again.
//
//   - If the schema is a goose, sql-migrate or dbmate folder, it adds
//     NNN_idempotency_records.sql, with that tool's markers.
//   - If the schema is a golang-migrate folder, it adds NNN_idempotency_records.up.sql and
//     .down.sql.
//   - If the schema is any other folder, or an empty one, it adds a plain
//     NNN_idempotency_records.sql.
//   - If the schema has a numbered folder for each migration, with migration.sql or
//     up.sql in it, it adds a new folder NNN_idempotency_records.
//   - If the schema is a file that is not a migration, such as schema.sql, it adds the
//     statements, at the end of that file.
//   - If the schema lists migration files, such as 001_users.sql, or a pattern that
//     matches only some names, it adds a new migration in the same folder, and its path
//     in the entry's schema.
//
// A file counts as a migration if its name starts with a number, ends in .up.sql, or if it
// has a tool's markers.
//
// NNN is the next number in the folder, with the same number of digits. If the folder uses
// timestamps, NNN is the current time.
//
// idemgen recognises the migration by its statements. So you can rename it, reformat it,
// squash it with others, or move it to another path that schema lists.
//
// If schema lists several paths, idemgen picks one. The first of these rules matters most:
//
//  1. A path that no entry with another engine reads.
//  2. A path that has migrations.
//  3. A path that no other entry reads.
//  4. A folder rather than a file.
//  5. The last path in the list.
//
// Suppose that several services share one folder, and each has its own entry and its own
// migration. idemgen adds one migration to that folder, and lists it in each entry that
// needs it. No entry gets the tables of another service:
//
//	sql:
//	  - schema: [schema/001_users.sql, schema/003_idempotency_records.sql]
//	  - schema: [schema/002_orders.sql, schema/003_idempotency_records.sql]
//
// If the services have separate databases, apply that migration to each of them.
//
// Entries that name the same folder, or share a schema through a YAML anchor, all get the
// table. Each engine needs a different migration. So if two engines share their whole
// schema, idemgen stops, and asks you to add a folder for one engine alone.
//
// # The queries for sqlc
//
// Warning: body is an answer only if the state is completed or failed. In any other state
// it may hold the stored request. Do not send it to a client.
//
// Warning: The method may be running even if there is no row. A transactional call has no
// visible record until it commits, unless it has async=true. To see a running call, use
// the wrapper's LookupCreate.
//
// The queries report the state like this:
//
//   - A processing record whose lease has ended is unknown.
//
//   - The records that idemctl calls resuming are also unknown.
//
//   - A retryable record that has finished steps is partial.
//
// On PostgreSQL, the times are timestamptz.
//
// On MySQL and MariaDB, the times are Unix microseconds. sqlc gives body the type
// sql.NullString. In your own queries, the table's text columns are []byte.
//
// On SQLite, the times are Unix milliseconds. The queries need SQLite 3.42 or later.
//
// The entry's setting "queries" decides where the queries go:
//
//   - If "queries" is a folder, idemgen adds idempotent_<package path>_gen.sql, one file
//     for each annotated package.
//
//   - If "queries" is a file, or a pattern that would not match that name, idemgen adds a
//     marked section at the end of your file.
//
//   - If "queries" is shared with an entry that lacks the table or has another engine,
//     idemgen adds a file in the subfolder idempotent, and its path in the entry's
//     queries.
//
// If queries lists several paths, idemgen prefers one that no other entry reads. Of those,
// it takes the last folder, or the last file if there is no folder. You can move the
// queries to any other path in the list.
//
// Several packages can share a config. You can generate them together or one at a time. If
// a query's name is already taken, the new query gets its package's name too:
// FindBillingServiceCreateRecord.
//
// If you delete a package, or its last annotation, the next run with that config removes
// its queries. sqlc does not delete the Go file that it made from them, so delete that
// file yourself.
//
// # Build constraints
//
// The output has the same build constraint as the annotated file. The constraint may come
// from //go:build, from a file name such as pay_linux.go, or from cgo.
//
//   - If a package has annotations under several constraints, each constraint gets its own
//     file, such as idempotent_linux_gen.go.
//   - A type must have the same annotated methods under each constraint that it uses.
//   - Run idemgen once for each build. If the current build excludes an annotated file,
//     the generator prints a warning and leaves that file's output unchanged.
//   - If the build excludes all files of a package, go generate never reaches the package.
//     idemgen ./... still prints the warning.
//
// # New Go releases
//
// Your own Go builds go tool idemgen. A new Go release may write export data that the
// golang.org/x/tools in your go.mod cannot read. In that case:
//
//   - The generator still works, but more slowly, because it type-checks dependencies from
//     source.
//   - idemgen vet needs go get golang.org/x/tools@latest.
//
// If an installed idemgen binary fails under a later Go, its error names both versions.
package main
