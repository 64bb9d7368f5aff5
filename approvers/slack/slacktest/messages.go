package slacktest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

const (
	maxMessageBlocks = 50
	// Slack documents no cap on a whole message; its users report this one.
	maxBlocksLength = 11_000
	maxPostedText   = 40_000
	maxUpdatedText  = 4_000

	responseUses = 5
	responseLife = 30 * time.Minute
)

// A Message is a copy of one message, as it stood when it was asked for.
type Message struct {
	Channel, TS string
	// Thread is the TS of the message that this one replies to.
	Thread string
	// Broadcast says that a reply is shown in the channel too.
	Broadcast bool
	// To is the only person who sees an ephemeral message.
	To    string
	Edits int

	// Reading is what the message shows: its blocks, or without any its text.
	Reading
	// Notification is what Slack makes of the top-level text.
	Notification Reading
	// Unfurls are the links that Slack would fetch.
	Unfurls []string
	Blocks  json.RawMessage

	text     string
	unfurl   bool
	richText bool
}

// Messages lists what everybody can see, replies too, oldest first.
func (s *Server) Messages() []Message { return s.Ephemerals("") }

// Ephemerals lists what was shown to one person alone, oldest first.
func (s *Server) Ephemerals(user string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Message
	for _, m := range s.messages {
		if m.To == user {
			list = append(list, *m)
		}
	}
	return list
}

// Message returns a message as it stands now, or the zero Message.
func (s *Server) Message(ts string) Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if m.TS == ts {
			return *m
		}
	}
	return Message{}
}

func (s *Server) find(channel, ts string) *Message {
	for _, m := range s.messages {
		if m.Channel == channel && m.TS == ts && m.To == "" {
			return m
		}
	}
	return nil
}

func (m *Message) wire() object {
	return object{"type": "message", "user": BotUserID, "bot_id": BotID, "app_id": AppID, "team": TeamID, "ts": m.TS, "text": m.text, "blocks": m.Blocks}.with("thread_ts", m.Thread)
}

// compose gives m the content of a call, or leaves it as it was.
func (s *Server) compose(m *Message, args arguments, maxText int) *refusal {
	page, text := &page{}, args["text"]
	var blocks json.RawMessage
	if args["blocks"] != "" {
		blocks = json.RawMessage(args["blocks"])
		var list []object
		if err := json.Unmarshal(blocks, &list); err != nil {
			return fault("invalid_blocks_format", "%v", err)
		}
		s.received = append(s.received, Document{Blocks: blocks})
		page.blocks(list, maxMessageBlocks)
		if refused := page.refusal("invalid_blocks"); refused != nil {
			return refused
		}
		if n := storedLength(list); n > maxBlocksLength {
			return fault("msg_blocks_too_long", "the blocks take %d characters, over %d", n, maxBlocksLength)
		}
	}
	switch {
	case args["attachments"] != "" && args["attachments"] != "[]":
		return fault("invalid_attachments", "the stand-in does not model attachments")
	case text == "" && page.count == 0:
		return fault("no_text", "a message needs text or blocks")
	case escapedLength(text) > maxText:
		return fault("msg_too_long", "the text has %d characters, over %d", escapedLength(text), maxText)
	case m.richText && page.count > 0 && !page.richText:
		return fault("block_mismatch", "rich text cannot be replaced by other blocks")
	}
	m.Notification = Reading{}
	m.Notification.markup(text, syntax{
		styles: !args.off("mrkdwn"),
		urls:   args["parse"] != "none",
		names:  args.on("link_names") || args["parse"] == "full",
	})
	m.Reading, m.Blocks, m.text, m.richText = page.Reading, blocks, text, page.richText
	if page.count == 0 {
		m.Reading = m.Notification
	}
	if m.unfurl {
		m.Unfurls = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Links, m.Notification.Links))))
	}
	return nil
}

func (s *Server) post(args arguments, to string) (*Message, *refusal) {
	m := &Message{
		Channel: args["channel"], TS: s.newTimestamp(), To: to,
		Thread: args["thread_ts"], Broadcast: args.on("reply_broadcast"),
		unfurl: to == "" && (!args.off("unfurl_links") || !args.off("unfurl_media")),
	}
	if m.Thread != "" && s.find(m.Channel, m.Thread) == nil {
		return nil, refuse("thread_not_found")
	}
	if refused := s.compose(m, args, maxPostedText); refused != nil {
		return nil, refused
	}
	s.messages = append(s.messages, m)
	return m, nil
}

func (s *Server) postMessage(args arguments) (object, *refusal) {
	if refused := s.writableChannel(args["channel"]); refused != nil {
		return nil, refused
	}
	m, refused := s.post(args, "")
	if refused != nil {
		return nil, refused
	}
	return object{"channel": m.Channel, "ts": m.TS, "message": m.wire()}, nil
}

func (s *Server) postEphemeral(args arguments) (object, *refusal) {
	if refused := s.writableChannel(args["channel"]); refused != nil {
		return nil, refused
	}
	if u, ok := s.users[args["user"]]; !ok || u.Kind == Deleted {
		return nil, refuse("user_not_in_channel")
	}
	m, refused := s.post(args, args["user"])
	if refused != nil {
		return nil, refused
	}
	return object{"message_ts": m.TS}, nil
}

func (s *Server) updateMessage(args arguments) (object, *refusal) {
	if refused := s.writableChannel(args["channel"]); refused != nil {
		return nil, refused
	}
	m := s.find(args["channel"], args["ts"])
	if m == nil {
		return nil, refuse("message_not_found")
	}
	if refused := s.compose(m, args, maxUpdatedText); refused != nil {
		return nil, refused
	}
	m.Edits++
	return object{"channel": m.Channel, "ts": m.TS, "text": m.text, "message": m.wire()}, nil
}

// DeleteMessage removes a message, as an administrator can.
func (s *Server) DeleteMessage(ts string) {
	defer s.change()()
	s.deleteMessage(ts)
}

func (s *Server) deleteMessage(ts string) {
	s.messages = slices.DeleteFunc(s.messages, func(m *Message) bool { return m.TS == ts })
}

type responseURL struct {
	user, channel, ts string
	issued            time.Time
	uses              int
}

func (s *Server) serveResponseURL(w http.ResponseWriter, r *http.Request) {
	args := arguments{}
	unreadable := args.addJSON(r.Body)
	defer s.change()()
	s.answer(w, ResponseURL, args, http.StatusNotFound, func() (object, *refusal) {
		if unreadable != nil {
			return nil, unreadable
		}
		return object{}, s.respond(s.responses[r.PathValue("id")], args)
	})
}

func (s *Server) respond(to *responseURL, args arguments) *refusal {
	switch {
	case to == nil:
		return fault("invalid_url", "Slack gave out no such response URL")
	case s.options.Now().Sub(to.issued) > responseLife:
		return fault("expired_url", "a response URL lasts %v", responseLife)
	case to.uses == responseUses:
		return fault("used_url", "a response URL has %d uses", responseUses)
	}
	to.uses++
	if args.on("delete_original") {
		s.deleteMessage(to.ts)
		return nil
	}
	// After a click, Slack replaces the message unless it is told not to.
	if !args.off("replace_original") {
		m := s.find(to.channel, to.ts)
		if m == nil {
			return refuse("message_not_found")
		}
		refused := s.compose(m, args, maxUpdatedText)
		if refused == nil {
			m.Edits++
		}
		return refused
	}
	reader := ""
	if cmp.Or(args["response_type"], "ephemeral") == "ephemeral" {
		reader = to.user
	}
	args["channel"] = to.channel
	_, refused := s.post(args, reader)
	return refused
}
