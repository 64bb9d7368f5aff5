package slacktest

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A Surface is a [Message] or a [View]. An old copy is a screen that has not refreshed.
type Surface interface {
	reading() Reading
}

func (r Reading) reading() Reading { return r }

// An Interaction is a click or a submission that Slack is about to deliver.
// Its fields can be altered, and it can be sent more than once.
type Interaction struct {
	User, UserTeam string
	// Team and App are where the app is installed, also when a stranger clicks.
	Team, App string
	// Button is what was pressed; it is zero for a submission.
	Button Button
	// One of Message and View is set.
	Message *Message
	View    *View
	// Values are what was typed into the view's inputs, in their order.
	Values []string

	TriggerID, ResponseURL, ActionTS string
}

// Click presses the button with this label and waits for the app to acknowledge it.
func (s *Server) Click(user string, on Surface, label string) error {
	click, err := s.NewClick(user, on, label)
	if err != nil {
		return err
	}
	return s.Send(click)
}

// Submit fills the inputs of a modal in order, presses its submit button, which
// must have this label, and applies the app's acknowledgement.
func (s *Server) Submit(user string, view View, label string, values ...string) error {
	submission, err := s.NewSubmission(user, view, label, values...)
	if err != nil {
		return err
	}
	return s.Send(submission)
}

// NewClick prepares what [Server.Click] would send.
func (s *Server) NewClick(user string, on Surface, label string) (Interaction, error) {
	shown := on.reading()
	at := slices.Index(shown.Labels(), label)
	if at < 0 {
		return Interaction{}, fmt.Errorf("no button is labelled %q; there are %q", label, shown.Labels())
	}
	i := Interaction{Button: shown.Buttons[at]}
	switch on := on.(type) {
	case Message:
		i.Message = &on
	case View:
		i.View = &on
	default:
		return i, fmt.Errorf("buttons are on a Message or a View, not a %T", on)
	}
	return s.issue(user, i)
}

// NewSubmission prepares what [Server.Submit] would send.
func (s *Server) NewSubmission(user string, view View, label string, values ...string) (Interaction, error) {
	if view.Submit == "" || view.Submit != label {
		return Interaction{}, fmt.Errorf("the view's submit button is %q, not %q", view.Submit, label)
	}
	if len(values) > len(view.Inputs) {
		return Interaction{}, fmt.Errorf("the view has %d inputs, not %d", len(view.Inputs), len(values))
	}
	typed := make([]string, len(view.Inputs))
	copy(typed, values)
	for n, input := range view.Inputs {
		if typed[n] == "" && !input.Optional || length(typed[n]) > input.MaxLength {
			return Interaction{}, fmt.Errorf("the input %q does not accept %d characters", input.Label, length(typed[n]))
		}
	}
	return s.issue(user, Interaction{View: &view, Values: typed})
}

func (s *Server) issue(user string, i Interaction) (Interaction, error) {
	defer s.change()()
	u, ok := s.users[user]
	if !ok {
		return i, fmt.Errorf("the workspace has no user %q", user)
	}
	i.User, i.UserTeam, i.Team, i.App = u.ID, u.team(), TeamID, AppID
	i.TriggerID, i.ActionTS = s.newID("trigger."), s.newTimestamp()
	s.triggers[i.TriggerID] = &trigger{user: user, issued: s.options.Now(), inView: i.View != nil}
	if i.Message != nil {
		id := s.newID("R")
		s.responses[id] = &responseURL{user: user, channel: i.Message.Channel, ts: i.Message.TS, issued: s.options.Now()}
		i.ResponseURL = s.http.URL + "/actions/" + id
	}
	return i, nil
}

func (i Interaction) submits() bool { return i.View != nil && i.Button == Button{} }

// Payload is the interaction as Slack writes it.
func (i Interaction) Payload() json.RawMessage {
	payload := object{
		"type": "view_submission", "api_app_id": i.App, "trigger_id": i.TriggerID,
		"team":       object{"id": i.Team, "domain": "example"},
		"user":       object{"id": i.User, "team_id": i.UserTeam},
		"enterprise": nil, "is_enterprise_install": false,
	}
	var container object
	if m := i.Message; m != nil {
		container = object{"type": "message", "channel_id": m.Channel, "message_ts": m.TS, "is_ephemeral": m.To != ""}
		payload["channel"], payload["response_url"] = object{"id": m.Channel}, i.ResponseURL
		if m.To == "" {
			payload["message"] = m.wire()
		}
	}
	if v := i.View; v != nil {
		container = object{"type": "view", "view_id": v.ID}
		payload["view"] = i.filledView()
	}
	if b := i.Button; !i.submits() {
		action := object{"type": "button", "block_id": b.BlockID, "action_id": b.ActionID, "action_ts": i.ActionTS, "text": object{"type": "plain_text", "text": b.Label}}
		payload["type"], payload["container"] = "block_actions", container
		payload["actions"] = []object{action.with("value", b.Value).with("style", b.Style)}
	}
	encoded, _ := json.Marshal(payload) // Only strings and checked JSON are in it.
	return encoded
}

func (i Interaction) filledView() object {
	values := object{}
	for n, input := range i.View.Inputs {
		state := object{"type": "plain_text_input", "value": nil}
		if n < len(i.Values) {
			state = state.with("value", i.Values[n])
		}
		values[input.BlockID] = object{input.ActionID: state}
	}
	view := i.View.wire()
	view["state"], view["private_metadata"], view["callback_id"] = object{"values": values}, i.View.PrivateMetadata, i.View.CallbackID
	return view
}

// Send delivers an interaction as Slack would: signed to the request URL if
// there is one, else on one of the sockets. It fails without an acknowledgement.
func (s *Server) Send(i Interaction) error {
	s.mu.Lock()
	deliver := s.sendCallback
	if s.requestURL == "" {
		deliver = s.sendEnvelope
	}
	s.mu.Unlock()
	ack, err := deliver(i)
	if err != nil || !i.submits() {
		return err
	}
	defer s.change()()
	if refused := s.settle(i.User, i.View.ID, ack); refused != nil {
		s.blame("view_submission", refused)
		return fmt.Errorf("the acknowledgement was refused: %s: %q", refused.code, refused.faults)
	}
	return nil
}
