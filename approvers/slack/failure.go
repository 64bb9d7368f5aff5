package slack

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	slackapi "github.com/slack-go/slack"
)

// A failure is a call to Slack that did not succeed. It holds no secret.
type failure struct {
	method string
	// reason is Slack's error code, if it gave one.
	reason string
	// detail is what Slack said beside the code, such as which block it refused.
	detail string
	kind   failureKind
	// until is when a limited endpoint may be called again.
	until time.Time
	// heldBack is set if the call was not made, as its endpoint was paused.
	heldBack bool
}

type failureKind int

const (
	passing failureKind = iota // may mend itself; the call may even have been applied
	refused                    // needs someone to change something
	limited
)

func (f *failure) Error() string {
	if f.detail != "" {
		return f.method + ": " + f.reason + " (" + f.detail + ")"
	}
	return f.method + ": " + f.reason
}

var passingCodes = []string{"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required"}

func (c *client) classify(method string, err error) *failure {
	const longestReason, longestDetail = 200, 600
	f := &failure{method: method, reason: clip(c.secrets.Replace(withoutURL(err).Error()), longestReason)}
	pause := func(d time.Duration) {
		f.kind, f.reason, f.until = limited, "ratelimited", c.now().Add(min(cmp.Or(d, defaultPause), longestPause))
	}
	if limit, ok := errors.AsType[*slackapi.RateLimitedError](err); ok {
		pause(limit.RetryAfter)
	} else if status, ok := errors.AsType[slackapi.StatusCodeError](err); ok {
		if status.Code < http.StatusInternalServerError && status.Code != http.StatusRequestTimeout {
			f.kind = refused
		}
	} else if reply, ok := errors.AsType[slackapi.SlackErrorResponse](err); ok {
		f.detail = clip(c.secrets.Replace(strings.Join(reply.ResponseMetadata.Messages, "; ")), longestDetail)
		if reply.Err == "ratelimited" || reply.Err == "rate_limited" {
			pause(0)
		} else if !slices.Contains(passingCodes, reply.Err) {
			f.kind = refused
		}
	}
	return f
}

// withoutURL drops the address from an error: those for responses, uploads and sockets are secrets.
func withoutURL(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

// failureOf returns the failure in one of the client's errors.
func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{reason: err.Error()}
}

// saidNo reports whether err is Slack's refusal with one of the codes.
func saidNo(err error, codes ...string) bool {
	return err != nil && slices.Contains(codes, failureOf(err).reason)
}

// remedy tells an operator what to do about a failure.
func (f *failure) remedy() string {
	switch f.reason {
	case "channel_not_found":
		return "if the channel is private, invite the app with /invite; otherwise check the channel's id"
	case "not_in_channel":
		return "invite the app to the channel with /invite"
	case "is_archived":
		return "unarchive the channel, or give the group another"
	case "restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel":
		return "let the app post in the channel, or give the group another"
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type":
		if f.method == "apps.connections.open" {
			return "set slack.app_token to an app-level token (xapp-...) with the scope connections:write"
		}
		return "set slack.bot_token to the bot token (xoxb-...) of the installed app"
	case "missing_scope":
		if f.method == "apps.connections.open" {
			return "make an app-level token with the scope connections:write"
		}
		return reinstall
	case "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long":
		return "report this as a bug in Countersign"
	case "paid_teams_only", "paid_only", "plan_upgrade_required":
		return "user groups need a paid Slack plan; list the people under members instead"
	case "ratelimited":
		return "try again in a minute"
	}
	if f.kind == passing {
		return "check the network, slack.api_url and Slack's status page"
	}
	return `check slack.api_url and the app's settings; "countersign doctor" tests them`
}

const reinstall = `update the app from "countersign slack manifest", then install it again`
