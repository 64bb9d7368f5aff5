package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A writer creates new files below dir. After its first error it does nothing.
type writer struct {
	dir  string
	made []string
	err  error
}

func (w *writer) folder(name string, mode fs.FileMode) {
	if w.err != nil {
		return
	}
	path := filepath.Join(w.dir, name)
	if w.err = os.Mkdir(path, mode); w.err == nil {
		w.made = append(w.made, path)
	}
}

func (w *writer) file(name string, mode fs.FileMode, text string) {
	if w.err != nil {
		return
	}
	var f *os.File
	if f, w.err = os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); w.err != nil {
		return
	}
	w.made = append(w.made, f.Name())
	_, err := f.WriteString(text)
	w.err = errors.Join(err, f.Close())
}

func (w *writer) tree(name string, source fs.FS) {
	err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			w.folder(filepath.Join(name, path), 0o755)
			return nil
		}
		text, err := fs.ReadFile(source, path)
		w.file(filepath.Join(name, path), 0o644, string(text))
		return err
	})
	w.err = errors.Join(w.err, err)
}

// finish takes back what was made, unless all of it was.
func (w *writer) finish() error {
	if w.err == nil {
		return nil
	}
	for _, path := range slices.Backward(w.made) {
		w.err = errors.Join(w.err, os.Remove(path))
	}
	return w.err
}
