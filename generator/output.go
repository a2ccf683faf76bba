package generator

import (
	"bytes"
	"fmt"
	"go/token"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/emit"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/source"
)

// The starts of the names of output files.
const (
	wrapperStem = "idempotent"
	clientStem  = "idempotent_client"
)

var plainTag = regexp.MustCompile(`^(!?)([a-z0-9]+)$`)

func isClientOutput(path string) bool { return strings.HasPrefix(filepath.Base(path), clientStem+"_") }

// emit plans the files for each build constraint among the package's annotations,
// and the removal of all other output.
func (r *run) emit(u *unit) error {
	var constraints, current []string
	for _, a := range u.annotations {
		if !slices.Contains(constraints, a.file.Constraint) {
			constraints = append(constraints, a.file.Constraint)
		}
	}
	emitter := emit.NewPackage(u.Types, u.Declared(), source.Header)
	for _, constraint := range constraints {
		suffix := outputSuffix(constraint, len(constraints) == 1)
		paths, err := r.emitBuild(u, emitter, constraint, suffix)
		if err != nil {
			return err
		}
		current = append(current, paths...)
	}
	for _, path := range u.Outputs {
		if !slices.Contains(current, path) {
			r.files.Write(path, nil)
		}
	}
	return nil
}

// emitBuild returns the paths of one constraint's output.
func (r *run) emitBuild(u *unit, emitter *emit.Package, constraint, suffix string) ([]string, error) {
	wrapper, client := filepath.Join(u.Dir, wrapperStem+suffix), filepath.Join(u.Dir, clientStem+suffix)
	services := u.servicesUnder(constraint)
	if len(services) == 0 {
		// They are another build's, and so is their output if it has their constraint.
		if !bytes.Contains(r.files.Read(wrapper), []byte("\n//go:build "+constraint+"\n")) {
			return nil, nil
		}
		return []string{wrapper, client}, nil
	}
	code, err := emitter.File(services, constraint)
	r.write(wrapper, code, summaries(services)...)
	if err != nil || !u.clients || !slices.ContainsFunc(services, (*model.Service).HasClient) {
		return []string{wrapper}, err
	}
	code, err = emitter.ClientFile(services, constraint)
	r.write(client, code)
	return []string{wrapper, client}, err
}

// outputSuffix always ends in _gen.go, so the name adds no constraint of its own.
func outputSuffix(constraint string, alone bool) string {
	switch m := plainTag.FindStringSubmatch(constraint); {
	case alone || constraint == "":
		return "_gen.go"
	case m == nil || constraint == "client":
		return fmt.Sprintf("_%08x_gen.go", crc32.ChecksumIEEE([]byte(constraint)))
	case m[1] == "!":
		return "_not_" + m[2] + "_gen.go"
	}
	return "_" + constraint + "_gen.go"
}

func (u *unit) servicesUnder(constraint string) []*model.Service {
	return slices.DeleteFunc(slices.Clone(u.services), func(s *model.Service) bool {
		return !slices.ContainsFunc(u.annotations, func(a annotation) bool {
			return a.Annotation == s.Methods[0].Annotation && a.file.Constraint == constraint
		})
	})
}

func (r *run) write(path string, code []byte, notes ...string) {
	if old := r.files.Read(path); old != nil && !source.IsOutput(path, old) {
		r.diags.AddAtf(token.Position{Filename: path, Line: 1, Column: 1}, "this file is in the way of the generated one, and idemgen did not write it").
			Hintf("rename it")
	}
	r.files.Write(path, code, notes...)
}

func summaries(services []*model.Service) []string {
	var notes, unseen []string
	for _, m := range model.Methods(services) {
		if notes = append(notes, m.Summary()); m.Tx != nil {
			unseen = []string{"the transaction checks cannot see every effect; test a retry with package runtime/idemtest"}
		}
	}
	return append(notes, unseen...)
}
