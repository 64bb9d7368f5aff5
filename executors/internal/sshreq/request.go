// Package sshreq understands a remote command once, for digest, policy, card and wire.
//   - It uses no network and no credential.
//   - The command derives from argv alone, and gives the program exactly those arguments.
//   - Where more than argv decides what runs, that is recorded as a doubt.
//   - Restoring a request from its digested arguments gives the same request.
package sshreq

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors/internal/protocol"
)

// Operation is the operation of an SSH action.
const Operation = "ssh.exec"

// LongestCommand is in bytes, after quoting. Linux allows one argument 128 KiB,
// and sshd passes the certificate around twice in a message of 256 KiB.
const LongestCommand = 64 << 10

const example = `{"argv":["uname","-a"]}`

// A Request has passed every check. It never changes.
type Request struct {
	digested  digested
	stdin     []byte
	arguments jsontext.Value
	doubts    []doubt
}

// given is what an agent sends. A null in argv must not pass for "".
type given struct {
	Argv        []*string     `json:"argv"`
	Stdin       protocol.Text `json:"stdin"`
	StdinBase64 []byte        `json:"stdin_base64"`
}

// digested is what an action holds, in canonical order.
type digested struct {
	Argv    []string         `json:"argv"`
	Command string           `json:"command"`
	Stdin   envelope.Payload `json:"stdin,omitzero"`
}

type view struct {
	digested
	Doubts []string `json:"doubts"`
}

// Prepare checks the arguments that an agent sent.
func Prepare(arguments jsontext.Value, limits protocol.Limits) (*Request, error) {
	var g given
	if err := protocol.Decode(arguments, &g, example); err != nil {
		return nil, err
	}
	stdin, err := protocol.OnePayload("stdin", g.Stdin, g.StdinBase64)
	if err != nil {
		return nil, err
	}
	argv := make([]string, len(g.Argv))
	for i, word := range g.Argv {
		if word == nil {
			return nil, protocol.Invalid(place(i), "must be a string")
		}
		argv[i] = *word
	}
	return build(argv, stdin, limits)
}

// Restore checks digested arguments and binds them to payload, which it keeps.
// It quotes argv anew, so a stored command that was altered changes the digest.
func Restore(arguments jsontext.Value, payload []byte, limits protocol.Limits) (*Request, error) {
	var d digested
	if err := protocol.Decode(arguments, &d, example); err != nil {
		return nil, err
	}
	return build(d.Argv, payload, limits)
}

func place(i int) string { return "argv/" + strconv.Itoa(i) }

func build(argv []string, stdin []byte, limits protocol.Limits) (*Request, error) {
	switch nul := slices.IndexFunc(argv, func(word string) bool { return strings.Contains(word, "\x00") }); {
	case len(argv) == 0:
		return nil, protocol.Invalid("argv", "missing; give the program and its arguments, as in %s", example)
	case argv[0] == "":
		return nil, protocol.Invalid(place(0), "the program's name is empty")
	case nul >= 0:
		return nil, protocol.Invalid(place(nul), "no program can be given a NUL in an argument; send such data as stdin")
	case len(stdin) > limits.Payload:
		return nil, protocol.TooLarge("stdin", len(stdin), limits.Payload)
	}
	command := commandFor(argv)
	if len(command) > LongestCommand {
		return nil, protocol.Errorf(protocol.ErrTooLarge,
			`at "/arguments/argv": quoted, the command has %d bytes, over the limit of %d; send long text as stdin`, len(command), LongestCommand)
	}
	d := digested{Argv: argv, Command: command, Stdin: protocol.Bind(stdin)}
	return &Request{digested: d, stdin: stdin, arguments: encode(d), doubts: doubtsAbout(argv, len(stdin) > 0)}, nil
}

func encode[T digested | view](value T) jsontext.Value {
	out, _ := json.Marshal(value) // it fails only on invalid UTF-8, which decoding has refused
	return out
}

// Command returns the text for the login shell.
func (r *Request) Command() string { return r.digested.Command }

// Arguments returns the digested arguments in canonical form.
func (r *Request) Arguments() jsontext.Value { return r.arguments }

// Payload returns stdin.
func (r *Request) Payload() []byte { return r.stdin }

// View returns input.arguments for policy.
func (r *Request) View() jsontext.Value { return encode(r.view()) }

func (r *Request) view() view {
	v := view{digested: r.digested}
	for _, d := range r.doubts {
		v.Doubts = append(v.Doubts, d.kind)
	}
	return v
}

// Unread returns the view, with no argv and command if those are in doubt. It is nil if nothing is.
func (r *Request) Unread() jsontext.Value {
	if len(r.doubts) == 0 {
		return nil
	}
	v := r.view()
	if slices.Contains(v.Doubts, shellBuiltin) {
		v.Argv, v.Command = nil, ""
	}
	return encode(v)
}

// Intent returns the SHA-256 of the arguments, none of which is volatile.
func (r *Request) Intent() []byte {
	sum := sha256.Sum256(r.arguments)
	return sum[:]
}

// Key returns "": SSH has no idempotency key to forward.
func (*Request) Key() string { return "" }

// Writes is always true: nothing proves that a command only reads.
func (*Request) Writes() bool { return true }
