package source

import (
	"fmt"
	"go/types"
	"os"
	"slices"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// protoimplPath is imported by every package of generated protobuf messages.
const protoimplPath = "google.golang.org/protobuf/runtime/protoimpl"

// SeesMessages reports whether the package imports protobuf messages, at any depth.
func (t *Target) SeesMessages() bool {
	protoimpl := t.Module.listed[protoimplPath]
	return protoimpl != nil && t.needs(protoimpl)
}

func (l *loader) readExport(listed *packages.Package) (*types.Package, error) {
	file, err := os.Open(listed.ExportFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := gcexportdata.NewReader(file) //nolint:staticcheck // needed until Go 1.28, as in go/packages
	if err != nil {
		return nil, err
	}
	return gcexportdata.Read(data, l.Fset, l.types, listed.PkgPath)
}

// completeMessages reads the rest of each package of protobuf messages that is known only
// from the export data of another. That leaves out the types that fill a oneof, so the
// lock would depend on what else the run happened to load.
func (l *loader) completeMessages(root *packages.Package) {
	// Importers come first, since reading one can bring in a part of its imports.
	for _, p := range slices.Backward(slices.Collect(packages.Postorder([]*packages.Package{root}))) {
		part := l.types[p.PkgPath]
		if p.Imports[protoimplPath] == nil || part == nil || part.Complete() || part.Scope().Len() == 0 {
			continue
		}
		if _, err := l.readExport(p); err != nil {
			l.fail(fmt.Errorf("reading the messages of %s: %w", p.PkgPath, err))
		}
	}
}
