// Command dist builds the release archives. Run it in a checkout, through "make dist".
//   - The same commit, version and Go release give the same bytes on any machine.
//   - It packs only files that git tracks, so a key that was made under deploy/ stays behind.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const program = "countersign"

var shipped = []string{"README.md", "CHANGELOG.md", "deploy", "docs", "examples"}

func main() {
	version := flag.String("version", "", "what the binary reports")
	out := flag.String("out", "dist", "the folder for the archives and checksums.txt")
	noticesFor := flag.String("notices", "", "write only the libraries' licences, for this platform")
	flag.Parse()
	var err error
	if *noticesFor != "" {
		err = writeNotices(*out, *noticesFor)
	} else {
		err = release(*out, *version, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func release(out, version string, platforms []string) error {
	if version == "" || strings.ContainsAny(version, "/ '\"") || len(platforms) == 0 {
		return errors.New("give a version without spaces, quotes or slashes, and platforms: make dist VERSION=v1.2.3 PLATFORMS=linux/amd64")
	}
	files, committed, err := tracked()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		binary, err := build(version, system, arch)
		if err != nil {
			return fmt.Errorf("building for %s: %w", platform, err)
		}
		terms, err := notices(system, arch)
		if err != nil {
			return fmt.Errorf("gathering licences for %s: %w", platform, err)
		}
		folder := strings.Join([]string{program, version, system, arch}, "_")
		archive, err := pack(folder, committed, append([]file{binary, terms}, files...))
		if err != nil {
			return err
		}
		name := folder + ".tar.gz"
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o644)
}

type file struct {
	name    string
	mode    int64
	content []byte
}

// tracked returns the shipped files, with git's modes and not the checkout's, and the time of the last commit.
func tracked() (files []file, committed time.Time, err error) {
	seconds, err := git("log", "-1", "--no-show-signature", "--format=%ct")
	if err != nil {
		return nil, committed, err
	}
	unix, err := strconv.ParseInt(strings.TrimSpace(seconds), 10, 64)
	if err != nil {
		return nil, committed, err
	}
	listing, err := git(append([]string{"ls-files", "-z", "--stage", "--"}, shipped...)...)
	if err != nil {
		return nil, committed, err
	}
	for entry := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		stage, name, _ := strings.Cut(entry, "\t")
		f := file{name: name, mode: 0o644}
		if strings.HasPrefix(stage, "100755") {
			f.mode = 0o755
		}
		if f.content, err = os.ReadFile(name); err != nil {
			return nil, committed, err
		}
		files = append(files, f)
	}
	return files, time.Unix(unix, 0), nil
}

func git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w; archives are built from a git checkout", args[0], err)
	}
	return string(output), nil
}

func build(version, system, arch string) (file, error) {
	dir, err := os.MkdirTemp("", "dist-")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, program)
	cmd := goFor(system, arch, "build", "-buildvcs=false", "-ldflags=-s -w -X main.version="+version, "-o", binary, "./cmd/"+program)
	if err := cmd.Run(); err != nil {
		return file{}, err
	}
	content, err := os.ReadFile(binary)
	return file{program, 0o755, content}, err
}

func goFor(system, arch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	// Each is set so that the builder's own settings do not reach the binary.
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOAMD64=v1", "GOARM64=v8.0")
	cmd.Stderr = os.Stderr
	return cmd
}

// pack stands in for tar, whose flags for owner, order and time differ between Linux and macOS.
func pack(folder string, modified time.Time, files []file) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipper)
	for _, f := range files {
		if err := w.WriteHeader(&tar.Header{Name: path.Join(folder, f.name), Mode: f.mode, Size: int64(len(f.content)), ModTime: modified}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipper.Close())
	return archive.Bytes(), err
}
