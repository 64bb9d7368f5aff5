package main

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
	"github.com/countersign-dev/countersign/internal/suggest"
	"github.com/countersign-dev/countersign/policy"
	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/replay"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const codePolicy wire.Code = "policy"

type policyCmd struct {
	Check   policyCheckCmd   `cmd:"" help:"Load a policy as the sidecar would."`
	Test    policyTestCmd    `cmd:"" help:"Run a policy's Rego tests, with coverage."`
	Explain policyExplainCmd `cmd:"" help:"Show which rules fire for a proposal or a recorded action."`
	Replay  policyReplayCmd  `cmd:"" help:"List what a policy would change about recorded actions."`
	Schema  policySchemaCmd  `cmd:"" help:"Print the JSON Schema of a policy's input."`
}

// A policyFolder is what a policy command works on. config is nil if there is none.
type policyFolder struct {
	dir    string
	config *config.Config
}

// policyFolder is dir, or else the config's. Only a config that was named has to exist.
func (f configFlag) policyFolder(dir string) (policyFolder, error) {
	c, err := config.Inspect(f.path())
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && f.Config != "":
		return policyFolder{}, misuse(noConfigHint(), "there is no config at %s", f.path())
	case absent && dir == "":
		return policyFolder{}, misuse("name the policy's folder, or a config with --config", "there is no config at %s to find the policy in", f.path())
	case absent:
		return policyFolder{dir: dir}, nil
	case err != nil:
		return policyFolder{}, err
	case dir == "" && c.Bundle != nil:
		return policyFolder{}, misuse("name the folder that the bundle is built from; "+f.command("doctor")+" checks the bundle itself",
			"%s takes its policy from a bundle", f.path())
	}
	return policyFolder{cmp.Or(dir, c.Policy), c}, nil
}

func policyFault(err error) error {
	return fail(exitError, codePolicy, "correct this and run the command again", "%v", err)
}

// candidate loads the policy, under the config if there is one.
func (f policyFolder) candidate() (replay.Candidate, error) {
	p, err := policy.Load(f.dir)
	if err != nil {
		return replay.Candidate{}, policyFault(err)
	}
	candidate := replay.Candidate{Policy: p, Gate: sidecar.Rehearsal(f.config)}
	if c := f.config; c != nil {
		candidate.Limits = executors.Limits{Payload: c.Limits.Payload, JSONDepth: c.Limits.JSONDepth}
		candidate.Targets = &executors.Rehearser{Options: executors.Options{Deployment: c.Name, Targets: c.Targets, Vault: c.Vault, Limits: candidate.Limits}}
	}
	return candidate, nil
}

// lines gathers text for a terminal.
type lines struct{ strings.Builder }

// add takes its layout from format, and trusts no string among args.
func (l *lines) add(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = approvers.VisibleLine(text)
		}
	}
	l.WriteString(fmt.Sprintf(format, args...) + "\n")
}

type policyDirArg struct {
	Dir string `arg:"" optional:"" help:"The policy's folder; by default the config's."`
	configFlag
}

type policyCheckCmd struct{ policyDirArg }

func (c *policyCheckCmd) Run(u *ui) error {
	folder, err := c.policyFolder(c.Dir)
	if err != nil {
		return err
	}
	candidate, err := folder.candidate()
	if err != nil {
		return err
	}
	result := struct {
		PolicyID      string   `json:"policy_id"`
		GroupsChecked bool     `json:"groups_checked"`
		Warnings      []string `json:"warnings,omitempty"`
	}{candidate.Policy.ID(), len(candidate.Gate.Directory) > 0, folder.misfits(candidate)}
	var out lines
	for _, warning := range result.Warnings {
		out.add("warning: %s", warning)
	}
	out.add("%s loads as %s", folder.dir, result.PolicyID)
	if !result.GroupsChecked {
		out.add("Its groups were not checked: name a config that has groups with --config.")
	} else if err := errors.Join(sidecar.UnknownGroups(folder.config, candidate.Policy)...); err != nil {
		return policyFault(err)
	}
	return u.print(result, out.String())
}

// misfits are only warnings, since one policy may serve several configs.
func (f policyFolder) misfits(candidate replay.Candidate) (warnings []string) {
	if f.config == nil {
		return nil
	}
	labels := map[string]string{}
	for _, target := range f.config.Targets {
		maps.Copy(labels, target.Labels)
	}
	unknown := func(what string, mentions []policy.Mention[string], known []string) {
		for _, m := range mentions {
			if !slices.Contains(known, m.Value) {
				warnings = append(warnings, fmt.Sprintf("%s: the config has no %s %q; %s", m.Place, what, m.Value, suggest.Hint(m.Value, known)))
			}
		}
	}
	mentions := candidate.Policy.Mentions(f.dir)
	unknown("target", mentions.Targets, slices.Sorted(maps.Keys(f.config.Targets)))
	unknown("target with the label", mentions.Labels, slices.Sorted(maps.Keys(labels)))
	for _, ask := range mentions.Asks {
		if _, defined := candidate.Gate.Directory[ask.Value.Group]; !defined {
			continue
		}
		if err := candidate.Gate.Directory.Reachable(&envelope.Approval{Asks: []envelope.Ask{ask.Value}}); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: what this asks for is denied: %v", ask.Place, err))
		}
	}
	return warnings
}

type policySchemaCmd struct{}

func (*policySchemaCmd) Run(u *ui) error {
	schema := policy.InputSchema()
	return u.print(jsontext.Value(schema), schema)
}
