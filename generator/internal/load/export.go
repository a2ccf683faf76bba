package load

import (
	"fmt"
	"go/token"
	"go/types"
	"os"
	"slices"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// protoimplPath is imported by every package of generated protobuf messages.
const protoimplPath = "google.golang.org/protobuf/runtime/protoimpl"

// ReadExport reads a package's export data into known, which is by import path.
func ReadExport(fset *token.FileSet, known map[string]*types.Package, listed *packages.Package) (*types.Package, error) {
	file, err := os.Open(listed.ExportFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := gcexportdata.NewReader(file) //nolint:staticcheck // needed until Go 1.28, as in go/packages
	if err != nil {
		return nil, err
	}
	return gcexportdata.Read(data, fset, known, listed.PkgPath)
}

// CompleteMessages reads the rest of each package of protobuf messages that is known only
// from the export data of another. That leaves out the types that fill a oneof, so the
// lock would depend on what else the run happened to load.
func CompleteMessages(fset *token.FileSet, known map[string]*types.Package, roots ...*packages.Package) error {
	// Importers come first, since reading one can bring in a part of its imports.
	for _, p := range slices.Backward(slices.Collect(packages.Postorder(roots))) {
		part := known[p.PkgPath]
		if p.Imports[protoimplPath] == nil || part == nil || part.Complete() || part.Scope().Len() == 0 {
			continue
		}
		if _, err := ReadExport(fset, known, p); err != nil {
			return fmt.Errorf("reading the messages of %s: %w", p.PkgPath, err)
		}
	}
	return nil
}

func typesByPath(roots []*packages.Package) map[string]*types.Package {
	known := map[string]*types.Package{}
	for p := range packages.Postorder(roots) {
		if p.Types != nil {
			known[p.PkgPath] = p.Types
		}
	}
	return known
}
