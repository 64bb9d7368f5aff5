package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// Files are a config file and those that it names, by path, with what each held.
type Files map[string]content

type content struct {
	// sum is zero for a file that cannot be read.
	sum [sha256.Size]byte
	// stream marks a pipe or a device, which can be read only once.
	stream bool
}

func contentOf(path string) content {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return content{stream: true}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return content{}
	}
	return content{sum: sha256.Sum256(text)}
}

// Now returns what the same files hold now.
func (f Files) Now() Files {
	now := make(Files, len(f))
	for path := range f {
		now[path] = contentOf(path)
	}
	return now
}

// note is called before a file is read, so that no later change can pass for what was read.
func (p *parser) note(path string) {
	if _, seen := p.files[path]; !seen && p.follow {
		p.files[path] = contentOf(path)
	}
}

// uses notes the file that v names, if any.
func (v value) uses(path string) {
	if path == "" || !v.p.follow {
		return
	}
	v.p.note(path)
	// Any other file has its value in the Config, or is read for each use.
	if strings.HasSuffix(v.path, ".ca") || strings.HasPrefix(v.path, "ledger.") || strings.Contains(v.path, ".mcp.env.") {
		v.p.readOnce[v.path] = v.p.files[path]
	}
}

// ca returns the path of a file of certificates, or "".
func (v value) ca() string {
	path := v.file()
	v.uses(path)
	return path
}

// Reload is [Load] for the file that c came from. It also returns the files
// that it looked at, whose change may mend a fault.
func (c *Config) Reload() (*Config, Files, error) {
	for path, held := range c.origin.files {
		if held.stream {
			return nil, nil, fmt.Errorf("%s is a pipe or a device, which cannot be read again; restart the sidecar to apply a change", path)
		}
	}
	p := newParser(true)
	next, err := p.parse(c.origin.path)
	return next, p.files, err
}

// Files returns what c was made from.
func (c *Config) Files() Files { return c.origin.files }

// An origin is where a config came from.
type origin struct {
	path  string
	files Files
	// readOnce has, by key, the files whose content takes effect only when their user is built.
	readOnce map[string]content
}
