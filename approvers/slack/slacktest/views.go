package slacktest

import (
	"encoding/json"
	"time"
)

const (
	maxViewBlocks = 100
	maxViewBytes  = 250_000
	maxViewLabel  = 24
	maxViewStack  = 3
	triggerLife   = 3 * time.Second
)

// A View is a copy of one modal, as it stood when it was asked for.
type View struct {
	ID, Hash string
	// Title, Submit and Close are the labels around the blocks. A view without Submit cannot be submitted.
	Title, Submit, Close string
	CallbackID           string
	PrivateMetadata      string
	Reading
	Inputs []Input
	// Errors are the app's objections to the last submission, by block id.
	Errors map[string]string

	source object
}

// An Input is a text field of a modal.
type Input struct {
	Label, BlockID, ActionID string
	Optional                 bool
	MaxLength                int
}

// View returns the modal that a person has in front of them.
func (s *Server) View(user string) (view View, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stack := s.modals[user]
	if len(stack) == 0 {
		return View{}, false
	}
	return *stack[len(stack)-1], true
}

// CloseViews closes a person's modals without telling the app.
func (s *Server) CloseViews(user string) {
	defer s.change()()
	delete(s.modals, user)
}

func (v *View) wire() object {
	return v.source.with("id", v.ID).with("hash", v.Hash).with("team_id", TeamID).with("app_id", AppID).with("bot_id", BotID)
}

func (s *Server) readView(raw string) (*View, *refusal) {
	var source object
	if err := json.Unmarshal([]byte(raw), &source); err != nil {
		return nil, fault("invalid_arguments", "view: %v", err)
	}
	s.received = append(s.received, Document{View: json.RawMessage(raw)})
	if n := storedLength(source); n > maxViewBytes {
		return nil, fault("view_too_large", "the view takes %d characters, over %d", n, maxViewBytes)
	}
	p := &page{modal: true}
	p.kind("view", source, "modal")
	v := &View{
		ID: s.newID("V"), Hash: s.newTimestamp(), source: source,
		Title:           p.label("view/title", source.child("title"), maxViewLabel),
		CallbackID:      p.field("view", source, "callback_id", 0, maxID),
		PrivateMetadata: p.field("view", source, "private_metadata", 0, maxText),
	}
	if source.has("submit") {
		v.Submit = p.label("view/submit", source.child("submit"), maxViewLabel)
	}
	if source.has("close") {
		v.Close = p.label("view/close", source.child("close"), maxViewLabel)
	}
	p.blocks(p.list("view", source, "blocks", 0, maxViewBlocks), maxViewBlocks)
	if len(p.inputs) > 0 && v.Submit == "" {
		p.fault("view", "a view with an input needs submit")
	}
	v.Reading, v.Inputs = p.Reading, p.inputs
	return v, p.refusal("invalid_arguments")
}

type trigger struct {
	user         string
	issued       time.Time
	inView, used bool
}

func (s *Server) viewsOpen(args arguments) (object, *refusal) { return s.showView(args, false) }
func (s *Server) viewsPush(args arguments) (object, *refusal) { return s.showView(args, true) }

func (s *Server) showView(args arguments, push bool) (object, *refusal) {
	v, refused := s.readView(args["view"])
	t := s.triggers[args["trigger_id"]]
	switch {
	case refused != nil:
		return nil, refused
	case t == nil:
		return nil, fault("invalid_trigger_id", "Slack gave out no such trigger")
	case t.used:
		// A repeated click brings the same trigger, so the app is not to blame.
		return nil, refuse("exchanged_trigger_id")
	case s.options.Now().Sub(t.issued) > triggerLife:
		return nil, fault("expired_trigger_id", "a trigger lasts %v", triggerLife)
	case push != t.inView:
		return nil, fault("invalid_trigger_id", "a click in a message can open a view, and a click in a view can push one")
	}
	t.used = true
	if !push {
		delete(s.modals, t.user)
	}
	return object{"view": v.wire()}, s.push(t.user, v)
}

func (s *Server) push(user string, v *View) *refusal {
	if len(s.modals[user]) == maxViewStack {
		return fault("push_limit_reached", "a modal holds %d views", maxViewStack)
	}
	s.modals[user] = append(s.modals[user], v)
	return nil
}

func (s *Server) viewsUpdate(args arguments) (object, *refusal) {
	v, refused := s.readView(args["view"])
	if refused != nil {
		return nil, refused
	}
	for _, stack := range s.modals {
		for _, old := range stack {
			if old.ID != args["view_id"] {
				continue
			}
			if args["hash"] != "" && args["hash"] != old.Hash {
				return nil, refuse("hash_conflict")
			}
			v.ID = old.ID
			*old = *v
			return object{"view": v.wire()}, nil
		}
	}
	return nil, refuse("not_found")
}

// settle applies the app's acknowledgement of a submission.
func (s *Server) settle(user, viewID string, ack []byte) *refusal {
	var response struct {
		Action string            `json:"response_action"`
		View   json.RawMessage   `json:"view"`
		Errors map[string]string `json:"errors"`
	}
	if len(ack) > 0 {
		if err := json.Unmarshal(ack, &response); err != nil {
			return fault("invalid_json", "%v", err)
		}
	}
	stack := s.modals[user]
	if len(stack) == 0 || stack[len(stack)-1].ID != viewID {
		return nil
	}
	top := stack[len(stack)-1]
	switch response.Action {
	case "":
		s.modals[user] = stack[:len(stack)-1]
	case "clear":
		delete(s.modals, user)
	case "errors":
		return top.object(response.Errors)
	case "update", "push":
		v, refused := s.readView(string(response.View))
		if refused != nil {
			return refused
		}
		if response.Action == "push" {
			return s.push(user, v)
		}
		v.ID = top.ID
		*top = *v
	default:
		return fault("invalid_arguments", "no response_action is called %q", response.Action)
	}
	return nil
}

func (v *View) object(errors map[string]string) *refusal {
	shown := 0
	for _, input := range v.Inputs {
		if errors[input.BlockID] != "" {
			shown++
		}
	}
	if shown == 0 || shown != len(errors) {
		return fault("invalid_arguments", "errors are shown only beside input blocks, not %v", errors)
	}
	v.Errors = errors
	return nil
}
