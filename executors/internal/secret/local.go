package secret

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/internal/secretref"
)

// settled is the coarsest step of a file system's clock. A younger file could
// be written again and keep its modification time.
const settled = 2 * time.Second

// A local is a secret in a variable or a file.
type local struct {
	ref  secretref.Ref
	last atomic.Pointer[reading]
}

type reading struct {
	file  os.FileInfo
	value string
}

func (s *local) read() (string, error) {
	file := s.settledFile()
	if last := s.last.Load(); last != nil && file != nil && unchanged(last.file, file) {
		return last.value, nil
	}
	value, err := s.ref.Read()
	if err != nil {
		return "", err
	}
	if !utf8.ValidString(value) {
		return "", fmt.Errorf("secret %s is not UTF-8 text", s.ref)
	}
	if file != nil {
		s.last.Store(&reading{file, value})
	}
	return value, nil
}

// settledFile returns nil unless the secret is in a file whose next change will show.
func (s *local) settledFile() os.FileInfo {
	if s.ref.Path() == "" {
		return nil
	}
	file, err := os.Stat(s.ref.Path())
	if err != nil || time.Since(file.ModTime()) < settled {
		return nil
	}
	return file
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
