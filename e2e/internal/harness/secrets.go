package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
)

func (s *Sidecar) remember(answer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers = append(s.answers, answer)
}

// checkSecrets looks everywhere that an agent, a person or a backup could.
func (s *Sidecar) checkSecrets(log string) {
	search := func(place string, data []byte) {
		for _, secret := range s.Secrets {
			if at := bytes.Index(data, []byte(secret)); at >= 0 {
				s.t.Errorf("a credential is in %s, after %q", place, data[max(0, at-200):at])
			}
		}
	}
	search("the log", []byte(log))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, answer := range s.answers {
		search("an answer", answer)
	}

	if _, err := os.Stat(s.Path(dataDir)); errors.Is(err, fs.ErrNotExist) {
		return
	}
	check(s.t, filepath.WalkDir(s.Path(dataDir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		search(path, data)
		return err
	}))
	// Tables are compressed, so their bytes alone prove nothing.
	s.EditDatabase(func(db *pebble.DB) error {
		entries, err := db.NewIter(nil)
		if err != nil {
			return err
		}
		for entries.First(); entries.Valid(); entries.Next() {
			search("a key of the ledger", entries.Key())
			search(fmt.Sprintf("the ledger at %q", entries.Key()), entries.Value())
		}
		return entries.Close()
	})
}
