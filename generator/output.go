package generator

import (
	"bytes"
	"fmt"
	"go/token"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/emit"
	"github.com/idemgen/idemgen/generator/internal/load"
	"github.com/idemgen/idemgen/generator/internal/model"
)

var plainTag = regexp.MustCompile(`^(!?)([a-z0-9]+)$`)

// emit plans one file for each build constraint among the package's annotations,
// and the removal of all other output.
func (r *run) emit(u *unit) error {
	var constraints []string
	for _, a := range u.annotations {
		if !slices.Contains(constraints, a.file.Constraint) {
			constraints = append(constraints, a.file.Constraint)
		}
	}
	emitter := emit.NewPackage(u.Types, u.Declared(), load.Header)
	orphans := slices.Clone(u.Outputs)
	for _, constraint := range constraints {
		path := filepath.Join(u.Dir, outputName(constraint, len(constraints) == 1))
		if services := u.servicesUnder(constraint); len(services) > 0 {
			source, err := emitter.File(services, constraint)
			if err != nil {
				return fmt.Errorf("idemgen made invalid code for %s, which is a bug: %w", u.Path, err)
			}
			if err := r.write(path, source, services); err != nil {
				return err
			}
		} else if old, err := r.files.Read(path); err != nil || !bytes.Contains(old, []byte("\n//go:build "+constraint+"\n")) {
			continue // it is not the output of that other build, so it may go
		}
		orphans = slices.DeleteFunc(orphans, func(p string) bool { return p == path })
	}
	for _, path := range orphans {
		if err := r.files.Write(path, nil); err != nil {
			return err
		}
	}
	return nil
}

// outputName always ends in _gen.go, so the name adds no constraint of its own.
func outputName(constraint string, alone bool) string {
	switch m := plainTag.FindStringSubmatch(constraint); {
	case alone || constraint == "":
		return "idempotent_gen.go"
	case m == nil:
		return fmt.Sprintf("idempotent_%08x_gen.go", crc32.ChecksumIEEE([]byte(constraint)))
	case m[1] == "!":
		return "idempotent_not_" + m[2] + "_gen.go"
	}
	return "idempotent_" + constraint + "_gen.go"
}

func (u *unit) servicesUnder(constraint string) []*model.Service {
	return slices.DeleteFunc(slices.Clone(u.services), func(s *model.Service) bool {
		return !slices.ContainsFunc(u.annotations, func(a annotation) bool {
			return a.Annotation == s.Methods[0].Annotation && a.file.Constraint == constraint
		})
	})
}

func (r *run) write(path string, source []byte, services []*model.Service) error {
	old, err := r.files.Read(path)
	if err != nil {
		return err
	}
	if old != nil && !load.IsOutput(path, old) {
		r.diags.AddAtf(token.Position{Filename: path, Line: 1, Column: 1}, "this file is in the way of the generated one, and idemgen did not write it").
			Hintf("rename it")
	}
	var notes []string
	for _, s := range services {
		for _, m := range s.Methods {
			notes = append(notes, m.Summary())
		}
	}
	return r.files.Write(path, source, notes...)
}
