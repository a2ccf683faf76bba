package change

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Apply puts the files on disk. It stages all of them before it replaces any, so
// a full disk or a read-only folder changes nothing, and no file is ever cut short.
func Apply(files []File) error {
	staged := map[string]string{} // temporary file to target
	defer func() {
		for temp := range staged {
			_ = os.Remove(temp) // already gone if it was renamed
		}
	}()
	for _, f := range files {
		if f.New == nil {
			continue
		}
		target, mode := destination(f.Path)
		// The go command and sqlc both pass over names that start with a dot.
		temp := filepath.Join(filepath.Dir(target), ".idemgen-"+rand.Text())
		staged[temp] = target
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o777), os.WriteFile(temp, f.New, mode)); err != nil {
			return err
		}
	}
	var faults []error
	for temp, target := range staged {
		faults = append(faults, os.Rename(temp, target))
	}
	for _, f := range files {
		if f.New == nil {
			faults = append(faults, os.Remove(f.Path))
		}
	}
	return errors.Join(faults...)
}

// destination follows a symbolic link, which a rename would replace.
func destination(path string) (string, fs.FileMode) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		return path, info.Mode().Perm()
	}
	return path, 0o666
}
