package generator

import (
	"errors"
	"fmt"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/openapi"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// updateOpenAPI describes the routed methods of all the run's packages in one file.
func (r *run) updateOpenAPI(path string, units []*unit) error {
	old := r.files.Read(path)
	doc, err := openapi.Parse(old)
	if err != nil {
		return err
	}
	if err := checkCovered(filepath.Dir(path), doc.Origin.Packages, units); err != nil {
		return err
	}
	src, err := r.openAPISource(filepath.Dir(path), units)
	if err != nil {
		return err
	}
	if len(src.Methods) == 0 && old == nil {
		return errors.New("there is nothing to describe\n\tgive a method a route= option")
	}
	doc.Describe(src, r.diags)
	text, err := doc.Encode(path)
	if err == nil {
		r.files.Write(path, text)
	}
	return err
}

func (r *run) openAPISource(dir string, units []*unit) (openapi.Source, error) {
	src := openapi.Source{Title: "API", Packages: []string{}}
	modules := map[*source.Module]bool{}
	for _, u := range units {
		if routed := slices.DeleteFunc(model.Methods(u.services), func(m *model.Method) bool { return !m.Route.Given() }); len(routed) > 0 {
			rel, err := filepath.Rel(dir, u.Dir)
			if err != nil {
				return src, err
			}
			src.Methods = append(src.Methods, routed...)
			src.Title, src.Packages, modules[u.Module] = u.Module.Path, append(src.Packages, filepath.ToSlash(rel)), true
		}
	}
	src.Docs = func(obj types.Object) (doc string) {
		for module := range modules {
			doc += module.Doc(obj) // only its own has one
		}
		return doc
	}
	return src, nil
}

// checkCovered keeps a run for one package from dropping another's operations.
func checkCovered(dir string, described []string, units []*unit) error {
	for _, rel := range described {
		folder := filepath.Join(dir, filepath.FromSlash(rel))
		annotated, err := source.HasAnnotations(folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if annotated && !slices.ContainsFunc(units, func(u *unit) bool { return u.Dir == folder }) {
			return fmt.Errorf("it describes the package in %q, which this run leaves out\n\tname all its packages in one run, or use a file for each", rel)
		}
	}
	return nil
}
