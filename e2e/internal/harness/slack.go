package harness

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-dev/countersign/approvers/slack/slacktest"
	"github.com/countersign-dev/countersign/e2e/internal/rig"
)

// Slack is a sidecar and the workspace that it is installed in. The app has only
// the scopes that its manifest asks for. A violation, a call that needed another
// scope, or a link that Slack would fetch fails the test.
type Slack struct {
	*Sidecar
	Workspace *slacktest.Server
	transport rig.Transport
}

// NewSlack is [New] with everybody in Slack, and a channel for each group that approves.
func NewSlack(t *testing.T, transport rig.Transport) *Slack {
	t.Helper()
	workspace := newWorkspace(t)
	return install(New(t), workspace, transport)
}

// newWorkspace must come before its sidecars, so that it is checked after they have stopped.
func newWorkspace(t *testing.T) *slacktest.Server {
	workspace := slacktest.New(slacktest.Options{})
	t.Cleanup(func() { checkWorkspace(t, workspace) })
	return workspace
}

func install(sidecar *Sidecar, workspace *slacktest.Server, transport rig.Transport) *Slack {
	s := &Slack{sidecar, workspace, transport}
	s.Config.UseSlack(s.Workspace, transport, "default", "finance", "security")
	s.Secrets = slices.AppendSeq(s.Secrets, maps.Values(rig.SlackSecrets))
	return s
}

// Start starts the sidecar, and waits until clicks can reach it.
func (s *Slack) Start() *Slack {
	s.t.Helper()
	s.StartUnconnected().AwaitConnection()
	return s
}

// StartUnconnected starts the sidecar, and does not wait for Slack.
func (s *Slack) StartUnconnected() *Slack {
	s.t.Helper()
	s.Until("the last process's sockets to close", func() bool { return s.Workspace.Connections() == 0 })
	s.WriteConfig()
	s.install()
	s.StartAsWritten()
	return s
}

// AwaitConnection waits until clicks can reach the sidecar.
func (s *Slack) AwaitConnection() {
	s.t.Helper()
	check(s.t, s.transport.Connect(s.t.Context(), s.Workspace, s.At))
}

// Restart stops the sidecar and starts it with the present config.
func (s *Slack) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

func (s *Slack) install() {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), binary, "slack", "manifest", "--config", s.Path(rig.ConfigFile))
	command.Stderr = s.t.Output()
	text, err := command.Output()
	check(s.t, err)
	var manifest struct {
		OAuth struct{ Scopes struct{ Bot []string } } `yaml:"oauth_config"`
	}
	check(s.t, yaml.Unmarshal(text, &manifest))
	s.Workspace.SetScopes(manifest.OAuth.Scopes.Bot...)
}

// Until waits for a state of the workspace.
func (s *Slack) Until(what string, done func() bool) {
	s.t.Helper()
	if err := rig.AwaitSlack(s.t.Context(), s.Workspace, done); err != nil {
		s.t.Fatalf("waiting for %s: %v", what, err)
	}
}

// Card returns the action's first card, once it says each of the parts.
func (s *Slack) Card(action *Action, parts ...string) (card slacktest.Message) {
	s.t.Helper()
	s.Until("a card that says "+strings.Join(parts, ", "), func() bool {
		cards := rig.FindCards(s.Workspace, action.ID)
		if len(cards) == 0 {
			return false
		}
		card = cards[0]
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(card.Text, part) })
	})
	return card
}

// Click has a person press a button, which the sidecar must acknowledge.
func (s *Slack) Click(name string, on slacktest.Surface, label string) {
	s.t.Helper()
	check(s.t, s.Workspace.Send(s.NewClick(name, on, label)))
}

// NewClick returns a click that is yet to be sent.
func (s *Slack) NewClick(name string, on slacktest.Surface, label string) slacktest.Interaction {
	s.t.Helper()
	click, err := s.Workspace.NewClick(rig.SlackUser(name), on, label)
	check(s.t, err)
	return click
}

// Answer sends a click, and returns what the person is then told in private.
func (s *Slack) Answer(click slacktest.Interaction) string {
	s.t.Helper()
	before := len(s.Workspace.Ephemerals(click.User))
	check(s.t, s.Workspace.Send(click))
	s.Until("an answer to "+click.User, func() bool { return len(s.Workspace.Ephemerals(click.User)) > before })
	return s.Workspace.Ephemerals(click.User)[before].Text
}

// Press is [Slack.Answer] for a person's own click.
func (s *Slack) Press(name string, on slacktest.Surface, label string) string {
	s.t.Helper()
	return s.Answer(s.NewClick(name, on, label))
}

// Open has a person press a button, and returns the view that it leads to.
func (s *Slack) Open(name string, on slacktest.Surface, label string) slacktest.View {
	s.t.Helper()
	return s.nextView(name, func() { s.Click(name, on, label) })
}

// Submit has a person submit a view, and returns the view that follows.
func (s *Slack) Submit(name string, view slacktest.View, typed ...string) slacktest.View {
	s.t.Helper()
	return s.nextView(name, func() { check(s.t, s.Workspace.Submit(rig.SlackUser(name), view, view.Submit, typed...)) })
}

func (s *Slack) nextView(name string, act func()) slacktest.View {
	s.t.Helper()
	before, _ := s.Workspace.View(rig.SlackUser(name))
	act()
	return s.View(name, "another view", func(view slacktest.View) bool { return view.Hash != before.Hash })
}

// View waits until a person has a view in front of them that is as wanted.
func (s *Slack) View(name, what string, wanted func(slacktest.View) bool) (view slacktest.View) {
	s.t.Helper()
	s.Until(what+" for "+name, func() (open bool) {
		view, open = s.Workspace.View(rig.SlackUser(name))
		return open && wanted(view)
	})
	return view
}

func checkWorkspace(t *testing.T, workspace *slacktest.Server) {
	workspace.Close()
	for _, violation := range workspace.Violations() {
		t.Errorf("Slack objects: %s", violation)
	}
	for _, call := range workspace.Calls(slacktest.AnyMethod) {
		if call.Error == "missing_scope" {
			t.Errorf("%s needs a scope that the manifest does not ask for", call.Method)
		}
		for name, value := range call.Args {
			if strings.Contains(value, Canary) {
				t.Errorf("the target's credential was sent to Slack, in %s of %s", name, call.Method)
			}
		}
	}
	for _, m := range workspace.Messages() {
		if len(m.Unfurls) > 0 {
			t.Errorf("Slack would fetch %q", m.Unfurls)
		}
		if t.Failed() {
			t.Logf("in %s: %.1000s %q", m.Channel, m.Text, m.Labels())
		}
	}
}
