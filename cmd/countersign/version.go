package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// version overrides the build's own: go build -ldflags "-X main.version=v1.2.3".
var version string

type versionCmd struct{}

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	b.Version = cmp.Or(b.Version, "(devel)")
	return b
}

func (versionCmd) Run(u *ui) error {
	b := thisBuild()
	return u.print(b, fmt.Sprintf("%s %s %s %s\n", programName, b.Version, b.Go, b.Platform))
}

type versionFlag bool

// BeforeReset runs before kong asks for a command.
func (versionFlag) BeforeReset(app *kong.Kong, u *ui) error {
	err := versionCmd{}.Run(u)
	if err == nil {
		app.Exit(int(exitOK))
	}
	return err
}
