package config_test

import (
	"math/big"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

// inspect follows no reference, so that no input has another file read.
func inspect(t *testing.T, dir, text string) (*config.Config, error) {
	file := filepath.Join(dir, "c.yaml")
	write(t, file, text)
	c, err := config.Inspect(file)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			if !strings.HasPrefix(line, file+":") {
				t.Fatalf("a fault does not begin with its place: %q", err)
			}
		}
	}
	return c, err
}

func FuzzConfig(f *testing.F) {
	f.Add(example())
	f.Add(minimal + withOIDC + vaultSection + "limits: &a {payload: 1MiB}\ntimes: {<<: *a}\n")
	f.Add(minimal + "listen: unix:a\ntargets: {a: {http: {url: 'https://a.test/b'}, labels: {env: prod}}, b: {mcp: {command: [x]}}}\n")
	f.Add("name: [\n\t- a")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		c, err := inspect(t, dir, text)
		if err == nil && (!config.ValidName(c.Name) || !filepath.IsAbs(c.Data) || c.Limits.Payload <= 0 || c.Times.Decide <= 0) {
			t.Fatalf("%q gives %+v", text, c)
		}
	})
}

// A size or a duration is taken exactly as written, or refused.
func FuzzQuantities(f *testing.F) {
	for _, text := range []string{"10 MiB", "1kb", "9223372036854775807GiB", "1h30m", "30d", "-1d", "1e3"} {
		f.Add(text)
	}
	dir, form := f.TempDir(), regexp.MustCompile(`^\s*\+?(\d+)\s*(\w*)$`)
	units := map[string]int64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "d": int64(24 * time.Hour)}
	f.Fuzz(func(t *testing.T, text string) {
		if strconv.QuoteToASCII(text) != `"`+text+`"` {
			t.Skip()
		}
		want := new(big.Int)
		if parts := form.FindStringSubmatch(text); parts != nil {
			want.SetString(parts[1], 10)
			want.Mul(want, big.NewInt(units[strings.ToLower(parts[2])]))
		}
		if c, err := inspect(t, dir, minimal+`limits: {result: "`+text+`"}`); err == nil && want.Cmp(big.NewInt(int64(c.Limits.Result))) != 0 {
			t.Fatalf("%q is %d bytes", text, c.Limits.Result)
		}
		if d, err := time.ParseDuration(text); err == nil {
			want.SetInt64(int64(d))
		}
		if c, err := inspect(t, dir, minimal+`times: {decide: "`+text+`"}`); err == nil && want.Cmp(big.NewInt(int64(c.Times.Decide))) != 0 {
			t.Fatalf("%q is %s", text, c.Times.Decide)
		}
	})
}
