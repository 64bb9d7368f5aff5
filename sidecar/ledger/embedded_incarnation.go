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

// renewIncarnation tells a restart from a restore. The database remembers the
// inode and birth time of an empty marker file, which no copy preserves. The
// marker is replaced at each start, so copying over a live folder shows too.
func renewIncarnation(db *pebble.DB, dir string) (string, error) {
	stored, err := readKey(db, incarnationKey)
	if err != nil {
		return "", err
	}
	incarnation := rand.Text()
	if fields := strings.Fields(string(stored)); len(fields) == 3 {
		identity, err := fileIdentity(filepath.Join(dir, fields[1]))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if identity == fields[2] {
			incarnation = fields[0]
		}
	}

	marker := markerPrefix + rand.Text()
	if err := durable.WriteFile(filepath.Join(dir, marker), nil); err != nil {
		return "", err
	}
	identity, err := fileIdentity(filepath.Join(dir, marker))
	if err != nil {
		return "", err
	}
	if err := db.Set(incarnationKey, []byte(incarnation+" "+marker+" "+identity), pebble.Sync); err != nil {
		return "", err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(name, markerPrefix) && name != marker {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return incarnation, err
}
