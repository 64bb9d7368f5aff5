package ledger

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/countersign-dev/countersign/internal/durable"
)

var incarnationKey = spaced(spaceMeta, "incarnation")

const markerPrefix = "marker-"

// readIncarnation tells a restart from a restore. The database remembers the
// inode and birth time of an empty marker file, which no copy preserves.
func (e *Embedded) readIncarnation() (string, error) {
	stored, err := readKey(e.db, incarnationKey)
	if fields := strings.Fields(string(stored)); len(fields) == 3 {
		var identity string
		if identity, err = fileIdentity(filepath.Join(e.dir, fields[1])); identity == fields[2] {
			return fields[0], nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return rand.Text(), err
}

// replaceMarker runs at start, at close and every minute between. Copying a
// backup over the folder would keep the inode of a marker that both have.
func (e *Embedded) replaceMarker() error {
	marker := markerPrefix + rand.Text()
	if err := durable.WriteFile(filepath.Join(e.dir, marker), nil); err != nil {
		return err
	}
	identity, err := fileIdentity(filepath.Join(e.dir, marker))
	if err != nil {
		return err
	}
	if err := e.db.Set(incarnationKey, []byte(e.incarnation+" "+marker+" "+identity), pebble.Sync); err != nil {
		return err
	}
	files, err := os.ReadDir(e.dir)
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(name, markerPrefix) && name != marker {
			err = errors.Join(err, os.Remove(filepath.Join(e.dir, name)))
		}
	}
	return err
}
