package main

import "strconv"

// A commandResult is the part of a result that only an SSH target has.
type commandResult struct {
	ExitCode     *int64 `json:"exit_code"`
	Signal       string `json:"signal"`
	Stdout       string `json:"stdout"`
	StdoutBase64 []byte `json:"stdout_base64"`
	Stderr       string `json:"stderr"`
	StderrBase64 []byte `json:"stderr_base64"`
}

// signalNumbers are those of Linux, for the signals that SSH can name.
var signalNumbers = map[string]exitCode{
	"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9, "USR1": 10, "SEGV": 11, "USR2": 12, "PIPE": 13, "ALRM": 14, "TERM": 15,
}

// ending returns "" unless a command has ended.
func (c *commandResult) ending() string {
	switch {
	case c.ExitCode != nil:
		return "exit " + strconv.FormatInt(*c.ExitCode, 10)
	case c.Signal != "":
		return "signal " + c.Signal
	}
	return ""
}

func (c *commandResult) failed() bool { return c.ending() != "" && c.remoteExit() != exitOK }

// remoteExit is what a shell would report. A code that does not fit must not wrap around to 0.
func (c *commandResult) remoteExit() exitCode {
	switch {
	case c.ExitCode != nil:
		return exitCode(min(*c.ExitCode, int64(exitNotCommand)))
	case c.Signal != "":
		return 128 + signalNumbers[c.Signal]
	}
	return exitNotCommand
}
