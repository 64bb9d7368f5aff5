package main

import (
	"context"
	"crypto/ed25519"
	"encoding/json/v2"
	"fmt"
	"os"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/sidecar/audit"
)

// The verdicts of audit verify, beside exitOK and exitPartial.
const (
	exitDamaged exitCode = 10 + iota
	exitBroken
)

type auditVerifyCmd struct {
	Path       string   `arg:"" help:"An export, an archive folder or a receipt; - is stdin."`
	Key        []string `required:"" sep:"none" placeholder:"FILE" help:"Public keys, as PEM or a JWKS. Repeat it for each key that has sealed."`
	Checkpoint string   `placeholder:"FILE" help:"A checkpoint, kept elsewhere, that it must hold."`
	Signatures bool     `help:"Also check each action's digest, and the signatures of proposals, votes and envelopes."`
}

func (c *auditVerifyCmd) Run(ctx context.Context, u *ui) error {
	checks, err := c.checks()
	if err != nil {
		return err
	}
	source, err := u.openLog(c.Path)
	if err != nil {
		return err
	}
	report, err := audit.Verify(ctx, source, checks)
	if err != nil {
		return err
	}
	verdict, exit := "intact", exitOK
	switch {
	case report.Damage != nil:
		verdict, exit = "damaged", exitDamaged
	case len(report.Breaks) > 0:
		verdict, exit = "broken", exitBroken
	case report.Unproved:
		verdict, exit = "unproved", exitPartial
	}
	if err := u.print(struct {
		Verdict string `json:"verdict"`
		*audit.Report
	}{verdict, report}, describeReport(report)); err != nil {
		return err
	}
	return exit
}

func (c *auditVerifyCmd) checks() (checks audit.Checks, err error) {
	var keys []ed25519.PublicKey
	for _, path := range c.Key {
		text, err := os.ReadFile(path)
		var more []ed25519.PublicKey
		if err == nil {
			more, err = audit.ParseKeys(text)
		}
		if err != nil {
			return checks, misuse("a sidecar serves its public key at /.well-known/jwks.json", "the keys in %s: %v", path, err)
		}
		keys = append(keys, more...)
	}
	if c.Checkpoint != "" {
		text, err := os.ReadFile(c.Checkpoint)
		if err != nil || len(text) == 0 {
			return checks, misuse("get one with: "+commandLine("audit", "checkpoint"), "%s is empty or cannot be read", c.Checkpoint)
		}
		checks.Checkpoint = strings.ReplaceAll(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n", "\n")
		if line := new(audit.Line); json.Unmarshal([]byte(checks.Checkpoint), line) == nil && line.Checkpoint != "" {
			checks.Checkpoint = line.Checkpoint
		}
	}
	checks.Signatures = c.Signatures
	checks.Notary, err = audit.NewNotary(nil, keys...)
	return checks, err
}

func describeReport(r *audit.Report) string {
	var out strings.Builder
	say := func(format string, args ...any) {
		out.WriteString(approvers.VisibleLine(fmt.Sprintf(format, args...)) + "\n")
	}
	switch {
	case r.Damage != nil:
		say("DAMAGED at %v", r.Damage)
		if r.Records > 0 {
			say("The %d records under the checkpoints before it are as they were sealed.", r.Records)
		}
		say("Nothing after it was checked.")
	case r.Receipt != "":
		say("The receipt of action %s has %d records, each as it was sealed by %s.", r.Receipt, r.Records, r.SealedAt)
	default:
		say("%d records are as they were sealed, under %d checkpoints, the last at %s.", r.Records, r.Checkpoints, r.SealedAt)
	}
	if r.Damage == nil && r.CompleteAt != 0 {
		say("It ends with all that had been sealed by %s.", r.CompleteAt)
	}
	for _, b := range r.Breaks {
		say("BREAK at %v.", b)
	}
	for _, unknown := range r.Unknown {
		say("Not known: %s", unknown)
	}
	return out.String()
}
