// Package generator turns //idempotent: annotations into wrappers. It is the
// idemgen command as a library: [Generate] computes what would change, and
// [Plan.Apply] writes it.
package generator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/change"
	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/source"
	"github.com/idemgen/idemgen/generator/internal/sqlc"
)

// A Config is the command's arguments.
type Config struct {
	Dir      string   // where relative paths start; "" for the working directory
	Patterns []string // packages, as the go command takes them; none for "."
	Tags     string   // build tags, separated by commas

	Accept bool // take changes that harm stored records, and list them in the plan's warnings

	Client  bool   // also write a typed client; one that exists is kept up to date regardless
	OpenAPI string // a .json, .yaml or .yml file to describe the routed methods in

	SQLC       string // the service's sqlc config; "" to write no SQL
	SQLCEntry  string // picks one of its entries by number, name, package or path
	SQLCEngine string // "postgresql", "mysql" or "sqlite", for a config that does not exist yet
}

// Generate loads the packages and returns what has to change. It writes nothing.
// Its error lists every fault in the source, each as file:line:col: message.
func Generate(ctx context.Context, cfg Config) (*Plan, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, err
	}
	fset := token.NewFileSet()
	r := &run{Config: cfg, diags: &diag.List{Fset: fset, Dir: dir}, warnings: &diag.List{Fset: fset, Dir: dir}}
	r.Dir, r.hazards = dir, &diag.List{Fset: fset, Dir: dir}
	err = r.generate(ctx)
	// A file that could not be read comes first, since other faults may follow from it.
	if err := cmp.Or(r.files.Err(), err); err != nil {
		if advice := source.VersionAdvice(ctx, dir); advice != "" {
			err = fmt.Errorf("%w\n%s", err, advice)
		}
		return nil, err
	}
	if r.hazards.Len() > 0 {
		return nil, fmt.Errorf("%w\n%w", r.hazards, ErrUnsafeChange)
	}
	return &Plan{Warnings: r.warnings.Lines(), files: r.files.Changed(), rel: r.diags.Rel}, nil
}

func (cfg Config) validate() error {
	if cfg.SQLC == "" && cfg.SQLCEntry+cfg.SQLCEngine != "" {
		return errors.New("-sqlc-entry and -sqlc-engine need -sqlc")
	}
	if cfg.OpenAPI != "" && !slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(cfg.OpenAPI)) {
		return fmt.Errorf("-openapi is %q; name a .json, .yaml or .yml file", cfg.OpenAPI)
	}
	if e := cfg.SQLCEngine; e != "" && !sqlc.IsEngine(e) {
		return fmt.Errorf("-sqlc-engine is %q; use postgresql, mysql or sqlite", e)
	}
	return nil
}

// A run is the state of one call of Generate.
type run struct {
	Config
	diags, warnings *diag.List
	hazards         *diag.List // changes that Accept would take
	files           change.Set
}

func (r *run) generate(ctx context.Context) error {
	request := source.Config{Dir: r.Dir, Patterns: r.Patterns, Tags: r.Tags}
	loaded, err := source.Load(ctx, request, r.diags)
	if err != nil {
		return err
	}
	omitted, orphans := source.Omitted(request, loaded)
	for _, dir := range omitted {
		r.warnings.AddAtf(token.Position{Filename: dir}, "skipped, because this build has none of the package's files").Hintf(otherBuildHint)
	}
	units := make([]*unit, len(loaded))
	for i, pkg := range loaded {
		units[i] = r.check(pkg)
	}
	r.checkOperations(units)
	r.warnIfIdle(units)
	if err := r.checkBodies(units); err != nil {
		return err
	}
	if err := r.updateLocks(units, orphans); err != nil {
		return err
	}
	for _, u := range units {
		if err := r.emit(u); err != nil {
			return err
		}
	}
	r.update(r.SQLC, units, r.updateSQL)
	r.update(r.OpenAPI, units, r.updateOpenAPI)
	return r.diags.Err()
}

// update runs the stage for a file that a flag names, if it names one.
func (r *run) update(path string, units []*unit, stage func(path string, units []*unit) error) {
	if path == "" {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.Dir, path)
	}
	if err := stage(path, units); err != nil {
		r.diags.AddAtf(token.Position{Filename: path}, "%v", err)
	}
}

func (r *run) updateSQL(config string, units []*unit) error {
	pkgs := make([]sqlc.Package, len(units))
	for i, u := range units {
		pkgs[i] = u.forSQL()
	}
	project := sqlc.Project{Config: config, Entry: r.SQLCEntry, Engine: r.SQLCEngine, Files: &r.files}
	return project.Update(pkgs)
}
