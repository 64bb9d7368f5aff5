// Fuzzall runs every fuzz target of the given packages, by default of all, one after the other:
//
//	go run ./internal/fuzzall -time 10s [-run REGEXP] [PACKAGE...]
//
// A failing input is saved under its package's testdata/fuzz, where "go test" runs it from then on.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

var (
	each     = flag.Duration("time", 10*time.Second, "how long to fuzz each target")
	wanted   = flag.String("run", "", "only the targets whose names match this")
	parallel = flag.Int("parallel", runtime.GOMAXPROCS(0), "processes for one target")

	declaration = regexp.MustCompile(`(?m)^func (Fuzz\w*)\(\w+ \*testing\.F\)`)
	progress    = regexp.MustCompile(`execs: (\d+)`)
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "fuzzall:", err)
		os.Exit(1)
	}
}

// A suite is one package's targets.
type suite struct {
	module, path, dir string
	targets           []string
}

func run(patterns []string) error {
	suites, err := find(patterns)
	if err != nil {
		return err
	}
	cache, err := goCommand("env", "GOCACHE")
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "fuzzall-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var failures []error
	for _, s := range suites {
		// "go test -fuzz" would also instrument OPA and Pebble, which is slow to build and leads the search into them.
		binary := filepath.Join(scratch, "fuzz.test")
		if _, err := goCommand("test", "-c", "-vet=off", "-o", binary, "-gcflags="+s.module+"/...=-d=libfuzzer", s.path); err != nil {
			failures = append(failures, err)
			continue
		}
		for _, target := range s.targets {
			failures = append(failures, s.fuzz(binary, filepath.Join(cache, "fuzz", s.path), target))
		}
	}
	return errors.Join(failures...)
}

func (s suite) fuzz(binary, corpus, target string) error {
	name := strings.TrimPrefix(s.path, s.module+"/") + " " + target
	// Shrinking each new input would otherwise take up a short run.
	test := exec.Command(binary, "-test.run=^$", "-test.fuzz=^"+target+"$", "-test.fuzztime="+each.String(),
		"-test.fuzzminimizetime=100x", "-test.fuzzcachedir="+corpus, "-test.parallel="+strconv.Itoa(*parallel))
	test.Dir = s.dir
	output, err := test.CombinedOutput()
	counts := progress.FindAllSubmatch(output, -1)
	if err != nil || len(counts) == 0 {
		fmt.Printf("FAIL  %s\n%s\n", name, output)
		return errors.New(name + " failed")
	}
	fmt.Printf("ok    %s: %s inputs\n", name, counts[len(counts)-1][1])
	return nil
}

func find(patterns []string) (suites []suite, _ error) {
	matches, err := regexp.Compile(*wanted)
	if err != nil {
		return nil, err
	}
	if len(patterns) == 0 {
		patterns = []string{"./..."}
	}
	const format = "{{.Module.Path}}\t{{.ImportPath}}\t{{.Dir}}{{range .TestGoFiles}}\t{{.}}{{end}}{{range .XTestGoFiles}}\t{{.}}{{end}}"
	listing, err := goCommand(append([]string{"list", "-f", format}, patterns...)...)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		s := suite{module: fields[0], path: fields[1], dir: fields[2]}
		for _, file := range fields[3:] {
			source, err := os.ReadFile(filepath.Join(s.dir, file))
			if err != nil {
				return nil, err
			}
			for _, found := range declaration.FindAllSubmatch(source, -1) {
				if matches.Match(found[1]) {
					s.targets = append(s.targets, string(found[1]))
				}
			}
		}
		if len(s.targets) > 0 {
			suites = append(suites, s)
		}
	}
	if len(suites) == 0 {
		return nil, errors.New("no fuzz target matches")
	}
	return suites, nil
}

func goCommand(args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.Command("go", args...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}
