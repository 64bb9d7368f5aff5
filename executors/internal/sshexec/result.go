package sshexec

import (
	"encoding/json/v2"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// margin is kept beyond the limit, so that a piece of a key across it is found.
const margin = 4 << 10

// An output keeps the start of a stream and drops the rest, so that the command never blocks.
type output struct {
	data       []byte
	most       int
	overflowed bool
}

func (o *output) Write(p []byte) (int, error) {
	kept := min(len(p), o.most+margin-len(o.data))
	o.data, o.overflowed = append(o.data, p[:kept]...), o.overflowed || kept < len(p)
	return len(p), nil
}

func (o *output) redacted(r *redactor) []byte {
	data := r.redact(o.data)
	if o.overflowed {
		// The last bytes may begin a piece whose end was dropped.
		return data[:max(len(data)-margin/2, 0)]
	}
	return data
}

// An ending has an exit code, or else a signal.
type ending struct {
	ExitCode *uint32 `json:"exit_code,omitzero"`
	Signal   string  `json:"signal,omitzero"`
}

func (e ending) String() string {
	if e.ExitCode == nil {
		return "signal " + e.Signal
	}
	return "exit " + strconv.FormatUint(uint64(*e.ExitCode), 10)
}

// A result is a command that has ended. It holds no connection.
type result struct {
	ending         ending
	stdout, stderr output
	// incomplete says why the output may lack its end.
	incomplete string
	redactor   *redactor
}

// stored is a result as the agent gets it.
type stored struct {
	ending
	Stdout       *string `json:"stdout,omitzero"`
	StdoutBase64 []byte  `json:"stdout_base64,omitzero"`
	Stderr       *string `json:"stderr,omitzero"`
	StderrBase64 []byte  `json:"stderr_base64,omitzero"`
	Truncated    bool    `json:"truncated,omitzero"`
	Incomplete   string  `json:"incomplete,omitzero"`
}

// Capture keeps limit bytes of both streams together. Each has a right to half,
// so that a flood on one cannot hide the other.
func (r *result) Capture(limit int) protocol.Captured {
	s := stored{ending: r.ending, Incomplete: r.incomplete}
	cut := func(data []byte, most int, overflowed bool) []byte {
		if len(data) <= most && !overflowed {
			return data
		}
		s.Truncated = true
		return protocol.WithoutCutRune(data[:min(len(data), most)])
	}
	limit = max(limit, 0)
	stdout, stderr := r.stdout.redacted(r.redactor), r.stderr.redacted(r.redactor)
	stderr = cut(stderr, max(limit/2, limit-len(stdout)), r.stderr.overflowed)
	stdout = cut(stdout, limit-len(stderr), r.stdout.overflowed)
	s.Stdout, s.StdoutBase64 = textOrBinary(stdout)
	s.Stderr, s.StderrBase64 = textOrBinary(stderr)
	encoded, _ := json.Marshal(s) // it fails only on invalid UTF-8, which is in base64 by now
	return protocol.Captured{Summary: r.ending.String(), JSON: encoded, Body: envelope.PayloadOf(slices.Concat(stdout, stderr))}
}

func textOrBinary(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}

func (*result) Close() error { return nil }
