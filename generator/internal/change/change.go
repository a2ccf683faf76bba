// Package change holds edits to files in memory, so that a run can compute
// everything before it writes anything.
package change

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A File is the old and new content of one file; nil means that it is absent.
type File struct {
	Path     string
	Old, New []byte
	Notes    []string // for the person who ran the generator
}

// A Set is the file system as it will be once the edits are applied. A file or
// folder that cannot be read seems absent, and [Set.Err] says why.
type Set struct {
	files map[string]*File
	err   error
}

// Err returns the first failure to read. After one, the edits must not be applied.
func (s *Set) Err() error { return s.err }

func (s *Set) fail(err error) {
	if s.err == nil && !errors.Is(err, fs.ErrNotExist) {
		s.err = err
	}
}

func (s *Set) file(path string) *File {
	if s.files == nil {
		s.files = map[string]*File{}
	}
	if s.files[path] == nil {
		content, err := os.ReadFile(path)
		s.fail(err)
		s.files[path] = &File{Path: path, Old: content, New: content}
	}
	return s.files[path]
}

// Read returns a file's text with plain line ends and no byte-order mark, or
// nil if it is absent.
func (s *Set) Read(path string) []byte { return Plain(s.file(path).New) }

// Write replaces a file's text, keeping its line ends. Nil removes the file.
func (s *Set) Write(path string, text []byte, notes ...string) {
	f := s.file(path)
	if text != nil && bytes.Contains(f.Old, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	f.New, f.Notes = text, append(f.Notes, notes...)
}

// Note adds to what is said if a file that has been read is written.
func (s *Set) Note(path, note string) { s.files[path].Notes = append(s.files[path].Notes, note) }

// List returns the paths of the files in dir, which need not exist, in order.
func (s *Set) List(dir string) []string {
	entries, err := os.ReadDir(dir)
	s.fail(err)
	exists := map[string]bool{}
	for _, e := range entries {
		exists[filepath.Join(dir, e.Name())] = !e.IsDir()
	}
	for path, f := range s.files {
		if filepath.Dir(path) == dir {
			exists[path] = f.New != nil
		}
	}
	maps.DeleteFunc(exists, func(_ string, ok bool) bool { return !ok })
	return slices.Sorted(maps.Keys(exists))
}

// Changed returns the files whose text differs from what is on disk, in order.
func (s *Set) Changed() []File {
	var changed []File
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		if f := s.files[path]; (f.Old == nil) != (f.New == nil) || !bytes.Equal(Plain(f.Old), Plain(f.New)) {
			changed = append(changed, *f)
		}
	}
	return changed
}

// Plain undoes what a Windows checkout or editor does to text. Only nil gives nil.
func Plain(content []byte) []byte {
	if content == nil {
		return nil
	}
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	return append([]byte{}, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))...)
}
