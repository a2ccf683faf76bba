package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func (a *app) migrate() *cobra.Command {
	var printSQL bool
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the table, or bring it up to date",
		Example: `  idemctl migrate
  idemctl migrate --print --store postgres:// --schema billing`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			e, address, err := a.target.parse()
			switch {
			case err != nil:
				return err
			case printSQL:
				return a.printMigrations(e)
			}
			return a.applyMigrations(cmd.Context(), e, address)
		},
	}
	cmd.Flags().BoolVar(&printSQL, "print", false, "print the SQL for an empty database, without connecting")
	return cmd
}

func (a *app) applyMigrations(ctx context.Context, e engine, address string) error {
	store, closeStore, err := a.target.open(ctx, e, address)
	if err != nil {
		return err
	}
	defer closeStore()
	migrator, ok := store.(interface{ Migrate(context.Context) error })
	if !ok {
		fmt.Fprintln(a.log, "Redis needs no migration.")
		return nil
	}
	if err := migrator.Migrate(ctx); err != nil {
		return err
	}
	fmt.Fprintln(a.log, "The schema is now up to date.")
	return nil
}

func (a *app) printMigrations(e engine) error {
	write := func(sql string) error {
		_, err := fmt.Fprint(a.out, sql)
		return err
	}
	switch e {
	case enginePostgres:
		return write(pgstore.MigrationSQL(pgstore.WithSchema(a.target.schema)))
	case engineMySQL:
		return queries.MySQL.Apply(0, write)
	case engineSQLite:
		return queries.SQLite.Apply(0, write)
	}
	return errors.New("there is no SQL for Redis, which needs no migration")
}
