package ledger

import (
	"errors"
	"regexp"
	"testing"
)

func FuzzPositions(f *testing.F) {
	for _, position := range []string{"", "17", "1700000000000-3", "9223372036854775807-9223372036854775807", "+", "1-*"} {
		f.Add(position)
	}
	digits, pair := regexp.MustCompile(`^\d*$`), regexp.MustCompile(`^(\d+-\d+)?$`)
	f.Fuzz(func(t *testing.T, position string) {
		sequence, err := sequenceOf(Position(position))
		if err == nil && (!digits.MatchString(position) || sequence+1 < sequence) || err != nil && !errors.Is(err, ErrPosition) {
			t.Fatalf("%q is entry %d: %v", position, sequence, err)
		}
		id, err := streamIDOf(Position(position))
		if again, _ := streamIDOf(Position(id.String())); again != id || err == nil && !pair.MatchString(position) || err != nil && !errors.Is(err, ErrPosition) {
			t.Fatalf("%q is entry %s: %v", position, id, err)
		}
	})
}

func FuzzServerInfo(f *testing.F) {
	f.Add("7.2.4", "standalone")
	f.Add("6.2", "cluster")
	f.Add("99999999999999999999", "sentinel")
	recent := regexp.MustCompile(`^\+?0*([7-9]|[1-9]\d)`)
	f.Fuzz(func(t *testing.T, version, mode string) {
		err := RedisConfig{}.checkServer(serverInfo{"redis_version": version, "redis_mode": mode})
		if err == nil && (!recent.MatchString(version) || mode == "sentinel" || mode == "cluster") {
			t.Fatalf("version %q in mode %q is accepted", version, mode)
		}
	})
}
