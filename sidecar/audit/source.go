package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
)

// A Place is a line of a file.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// A Finding is something about one place. As an error it is damage.
type Finding struct {
	Place
	Detail string `json:"detail"`
}

func (f *Finding) Error() string { return f.String() + ": " + f.Detail }

func (p Place) finding(format string, args ...any) *Finding {
	return &Finding{p, fmt.Sprintf(format, args...)}
}

// A Source is an export, a receipt or one deployment's archive folder.
type Source struct {
	// Progress, if set, hears now and then how many bytes have been read. total is 0 if unknown.
	Progress func(read, total int64)

	parts       []part
	folder      bool
	read, total int64
}

type part struct {
	name string
	open func() (io.ReadCloser, error)
}

// FromReader returns a source that can be read once.
func FromReader(name string, r io.Reader) *Source {
	return &Source{parts: []part{{name, func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}}}
}

// Open returns the source at a file or a folder.
func Open(path string) (*Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	s := &Source{folder: info.IsDir()}
	add := func(path string, size int64) {
		s.parts = append(s.parts, part{path, func() (io.ReadCloser, error) { return os.Open(path) }})
		s.total += size
	}
	if !s.folder {
		add(path, info.Size())
		return s, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(path, entry.Name()))
		} else if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), ".jsonl") {
			add(filepath.Join(path, entry.Name()), info.Size())
		}
	}
	switch {
	case len(s.parts) > 0:
		return s, nil
	case len(folders) == 1:
		return Open(folders[0])
	case len(folders) > 1:
		return nil, fmt.Errorf("%s holds no archive files; name one deployment's folder, such as %s", path, folders[0])
	}
	return nil, fmt.Errorf("%s holds no archive files", path)
}

// A placed line knows where it was read.
type placed struct {
	*Line
	Place
}

// lines yields every line, and stops at the first error. A damaged line gives a [*Finding].
func (s *Source) lines() iter.Seq2[placed, error] {
	return func(yield func(placed, error) bool) {
		s.read = 0
		for i, p := range s.parts {
			// A crash can tear the last line of an archive file. The next file then repeats it.
			if err := s.scan(p, i < len(s.parts)-1, yield); err != nil {
				if !errors.Is(err, errStopped) {
					yield(placed{}, err)
				}
				return
			}
		}
	}
}

var errStopped = errors.New("the reader stopped")

func (s *Source) scan(p part, mayBeTorn bool, yield func(placed, error) bool) error {
	file, err := p.open()
	if err != nil {
		return err
	}
	defer file.Close()
	scanner, unended := bufio.NewScanner(file), false
	scanner.Buffer(make([]byte, 256<<10), LongestLine+1)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, text, err := bufio.ScanLines(data, atEOF)
		s.read, unended = s.read+int64(n), n > 0 && data[n-1] != '\n'
		return n, text, err
	})
	for at := (Place{p.name, 1}); scanner.Scan(); at.Line++ {
		text := scanner.Bytes()
		if at.Line == 1 {
			if bytes.HasPrefix(text, []byte("\xFF\xFE")) || bytes.HasPrefix(text, []byte("\xFE\xFF")) {
				return at.finding("the file was saved again as UTF-16; convert it back to UTF-8")
			}
			if bytes.HasPrefix(text, []byte("\x1F\x8B")) {
				return at.finding(`the file is compressed; pipe it through zcat, and name it "-"`)
			}
			text = bytes.TrimPrefix(text, []byte("\uFEFF"))
		}
		line, err := parseLine(text)
		switch {
		case err != nil && scanner.Err() != nil:
			return scanner.Err()
		case err != nil && unended && mayBeTorn:
		case err != nil && unended:
			return at.finding("the file is cut off in the middle of this line")
		case err != nil:
			return at.finding("%v", err)
		case !yield(placed{line, at}, nil):
			return errStopped
		}
		if s.Progress != nil && at.Line%1024 == 0 {
			s.Progress(s.read, s.total)
		}
	}
	return scanner.Err()
}
