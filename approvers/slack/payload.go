package slack

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
)

// A subject is all that a button carries: one version of one action.
type subject struct {
	id     string
	digest envelope.Digest
}

func subjectOf(card *approvers.Card) subject { return subject{card.ID, card.Digest} }

func (s subject) String() string { return s.id + " " + string(s.digest) }

var subjectForm = regexp.MustCompile(`^([!-~]{1,64}) ([!-~]{1,128})$`)

// A click is a press of one of our buttons, as Slack reported it.
type click struct {
	subject
	verb verb
	// key is the same for every delivery of this click, and for no other.
	key string
	// at is when it was made. Slack gives no time for the submission of a form.
	at time.Time

	user string
	// teams are the workspaces that the payload names: where it happened, and the user's own.
	teams [2]string

	// message is the card that was clicked, or from which the modal was opened.
	message              place
	responseURL, trigger string

	// view is the modal that was clicked in, and page the page that it showed.
	view string
	page int
	// submitted is set for the form that denies with a reason.
	submitted bool
	reason    string
}

func (c *click) turnsPage() bool { return c.page > 0 && (c.verb == nextPage || c.verb == previousPage) }

// payload is the part of an interaction that we read. The rest, such as the
// message's own blocks, is skipped, so that no change to it can cost a click.
type payload struct {
	Type        string `json:"type"`
	TriggerID   string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
	Team        struct {
		ID string `json:"id"`
	} `json:"team"`
	User struct {
		ID     string `json:"id"`
		TeamID string `json:"team_id"`
	} `json:"user"`
	Container struct {
		ChannelID string `json:"channel_id"`
		MessageTS string `json:"message_ts"`
	} `json:"container"`
	Actions []struct {
		ActionID verb   `json:"action_id"`
		Value    string `json:"value"`
		ActionTS string `json:"action_ts"`
	} `json:"actions"`
	View struct {
		ID              string `json:"id"`
		Hash            string `json:"hash"`
		CallbackID      verb   `json:"callback_id"`
		PrivateMetadata string `json:"private_metadata"`
		State           struct {
			Values map[string]map[string]struct {
				Value string `json:"value"`
			} `json:"values"`
		} `json:"state"`
	} `json:"view"`
}

var errNotOurs = errors.New("not a click on a card")

func parseClick(data []byte) (*click, error) {
	var p payload
	if json.Unmarshal(data, &p) != nil || !isUserID(p.User.ID) {
		return nil, errNotOurs
	}
	c := &click{
		user: p.User.ID, teams: [2]string{p.Team.ID, p.User.TeamID}, view: p.View.ID,
		message: place{p.Container.ChannelID, p.Container.MessageTS}, responseURL: p.ResponseURL, trigger: p.TriggerID,
	}
	var mark bookmark
	if c.view != "" {
		if json.Unmarshal([]byte(p.View.PrivateMetadata), &mark) != nil {
			return nil, errNotOurs
		}
		c.message, c.page = mark.From, mark.Page
	}

	var value, moment string
	switch {
	case p.Type == "view_submission" && c.view != "" && p.View.CallbackID == deny:
		c.verb, c.submitted, c.reason = deny, true, strings.TrimSpace(p.View.State.Values[reasonInput][reasonInput].Value)
		value, moment = mark.Subject, p.View.Hash+" "+p.TriggerID
	case p.Type == "block_actions" && len(p.Actions) == 1:
		c.verb, value, moment = p.Actions[0].ActionID, p.Actions[0].Value, p.Actions[0].ActionTS
		whole, _, _ := strings.Cut(moment, ".")
		seconds, err := strconv.ParseUint(whole, 10, 40)
		if err != nil || c.view != "" && value != mark.Subject {
			return nil, errNotOurs
		}
		c.at = time.Unix(int64(seconds), 0)
	}
	parts := subjectForm.FindStringSubmatch(value)
	if _, known := faces[c.verb]; !known || parts == nil {
		return nil, errNotOurs
	}
	c.subject = subject{parts[1], envelope.Digest(parts[2])}
	c.key = via + ":" + fingerprint(encode([]string{c.user, string(c.verb), value, c.view, moment}))
	return c, nil
}
