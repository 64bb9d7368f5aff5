package slack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	slackapi "github.com/slack-go/slack"
)

const (
	callTimeout   = 10 * time.Second
	uploadTimeout = 25 * time.Second
	longestReply  = 16 << 20
	// defaultPause stands in for a Retry-After that Slack did not give.
	defaultPause = 5 * time.Second
	longestPause = time.Hour
)

// A client is the Web API with time-outs, shared rate limits and errors that are
// safe to show. Each of its errors is a [*failure].
type client struct {
	slack   *slackapi.Client
	http    *http.Client
	apiURL  string
	secrets *strings.Replacer
	now     func() time.Time

	mu     sync.Mutex
	paused map[endpoint]time.Time
}

// An endpoint is what Slack limits: a method, and for posts a channel.
type endpoint struct{ method, channel string }

func newClient(config Config, now func() time.Time) *client {
	c := &client{apiURL: config.APIURL, now: now, paused: make(map[endpoint]time.Time)}
	c.http = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: mostAtWork, IdleConnTimeout: time.Minute,
		},
		// The token travels in the body, which a 307 would send to the other host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var pairs []string
	for _, secret := range []string{config.BotToken, config.AppToken, config.SigningSecret} {
		if secret != "" {
			pairs = append(pairs, secret, "[secret]")
		}
	}
	c.secrets = strings.NewReplacer(pairs...)
	c.slack = slackapi.New(config.BotToken,
		slackapi.OptionAPIURL(config.APIURL), slackapi.OptionAppLevelToken(config.AppToken), slackapi.OptionHTTPClient(c))
	return c
}

// Do sends a request, bounds the reply and turns every 429 into one kind of error.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusTooManyRequests {
		response.Body.Close()
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
		return nil, &slackapi.RateLimitedError{RetryAfter: time.Duration(seconds) * time.Second}
	}
	response.Body = http.MaxBytesReader(nil, response.Body, longestReply)
	return response, nil
}

// call runs one request, unless Slack has asked us to leave its endpoint alone.
func (c *client) call(ctx context.Context, to endpoint, request func(context.Context) error) error {
	c.mu.Lock()
	until := c.paused[to]
	c.mu.Unlock()
	if c.now().Before(until) {
		return &failure{method: to.method, reason: "ratelimited", kind: limited, until: until, heldBack: true}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := request(ctx)
	if err == nil {
		return nil
	}
	f := c.classify(to.method, err)
	if f.kind == limited {
		c.mu.Lock()
		if f.until.After(c.paused[to]) {
			c.paused[to] = f.until
		}
		c.mu.Unlock()
	}
	return f
}

// fetch is [client.call] for a method that returns one value.
func fetch[T any](ctx context.Context, c *client, method string, request func(context.Context) (T, error)) (value T, err error) {
	err = c.call(ctx, endpoint{method: method}, func(ctx context.Context) (err error) {
		value, err = request(ctx)
		return err
	})
	return value, err
}

func (m message) options(more ...slackapi.MsgOption) []slackapi.MsgOption {
	return append(more,
		slackapi.MsgOptionText(m.Text, false), slackapi.MsgOptionBlocks(m.Blocks...),
		slackapi.MsgOptionDisableMarkdown(), slackapi.MsgOptionParse(false),
		slackapi.MsgOptionDisableLinkUnfurl(), slackapi.MsgOptionDisableMediaUnfurl())
}

func (c *client) post(ctx context.Context, channel string, m message, more ...slackapi.MsgOption) (ts string, err error) {
	err = c.call(ctx, endpoint{"chat.postMessage", channel}, func(ctx context.Context) (err error) {
		if _, ts, err = c.slack.PostMessageContext(ctx, channel, m.options(more...)...); err == nil && !isTS(ts) {
			return errors.New("the reply names no message")
		}
		return err
	})
	return ts, err
}

func (c *client) update(ctx context.Context, at place, m message) error {
	return c.call(ctx, endpoint{method: "chat.update"}, func(ctx context.Context) error {
		_, _, _, err := c.slack.UpdateMessageContext(ctx, at.Channel, at.TS, m.options()...)
		return err
	})
}

func (c *client) postEphemeral(ctx context.Context, channel, user string, m message) error {
	_, err := fetch(ctx, c, "chat.postEphemeral", func(ctx context.Context) (string, error) {
		return c.slack.PostEphemeralContext(ctx, channel, user, m.options()...)
	})
	return err
}

// A manner says what becomes of a message that is sent to a click's response URL.
type manner struct {
	Type    string `json:"response_type"`
	Replace bool   `json:"replace_original"`
}

var (
	privately = manner{Type: slackapi.ResponseTypeEphemeral}
	inPlace   = manner{Type: slackapi.ResponseTypeInChannel, Replace: true}
)

func (c *client) respond(ctx context.Context, responseURL string, how manner, m message) error {
	const method = "response_url"
	if !c.isSlack(responseURL) {
		return &failure{method: method, reason: "not an address of Slack's", kind: refused}
	}
	// slack-go's message for this address cannot turn mrkdwn off.
	body, err := json.Marshal(struct {
		message
		manner
		Markdown    bool   `json:"mrkdwn"`
		Parse       string `json:"parse"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{message: m, manner: how, Parse: "none"})
	if err != nil {
		return c.classify(method, err)
	}
	return c.call(ctx, endpoint{method: method}, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, responseURL, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := c.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return slackapi.StatusCodeError{Code: response.StatusCode, Status: response.Status}
		}
		// Success is either the text "ok" or JSON.
		var verdict slackapi.SlackResponse
		_ = json.Unmarshal(reply, &verdict)
		return cmp.Or(err, verdict.Err())
	})
}

func (c *client) isSlack(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	host := u.Hostname()
	return strings.HasPrefix(c.apiURL, u.Scheme+"://"+u.Host+"/") ||
		u.Scheme == "https" && (strings.HasSuffix(host, ".slack.com") || strings.HasSuffix(host, ".slack-gov.com"))
}

func (c *client) openView(ctx context.Context, trigger string, view slackapi.ModalViewRequest) (id string, err error) {
	opened, err := fetch(ctx, c, "views.open", func(ctx context.Context) (*slackapi.ViewResponse, error) {
		return c.slack.OpenViewContext(ctx, trigger, view)
	})
	if err != nil {
		return "", err
	}
	return opened.ID, nil
}

func (c *client) updateView(ctx context.Context, id string, view slackapi.ModalViewRequest) error {
	_, err := fetch(ctx, c, "views.update", func(ctx context.Context) (*slackapi.ViewResponse, error) {
		return c.slack.UpdateViewContext(ctx, view, "", "", id)
	})
	return err
}

// upload puts a text file in the thread of a message.
func (c *client) upload(ctx context.Context, thread place, name, content string) error {
	slot, err := fetch(ctx, c, "files.getUploadURLExternal", func(ctx context.Context) (*slackapi.GetUploadURLExternalResponse, error) {
		return c.slack.GetUploadURLExternalContext(ctx, slackapi.GetUploadURLExternalParameters{FileName: name, FileSize: len(content)})
	})
	if err != nil {
		return err
	}
	sending, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	if err := c.slack.UploadToURL(sending, slackapi.UploadToURLParameters{UploadURL: slot.UploadURL, Filename: name, Content: content}); err != nil {
		return c.classify("file upload", errors.New(strings.ReplaceAll(withoutURL(err).Error(), slot.UploadURL, "the upload address")))
	}
	_, err = fetch(ctx, c, "files.completeUploadExternal", func(ctx context.Context) (*slackapi.CompleteUploadExternalResponse, error) {
		return c.slack.CompleteUploadExternalContext(ctx, slackapi.CompleteUploadExternalParameters{
			Files: []slackapi.FileSummary{{ID: slot.FileID, Title: name}}, Channel: thread.Channel, ThreadTimestamp: thread.TS,
		})
	})
	return err
}

func (c *client) authTest(ctx context.Context) (*slackapi.AuthTestResponse, error) {
	return fetch(ctx, c, "auth.test", c.slack.AuthTestContext)
}

func (c *client) user(ctx context.Context, id string) (*slackapi.User, error) {
	return fetch(ctx, c, "users.info", func(ctx context.Context) (*slackapi.User, error) {
		user, err := c.slack.GetUserInfoContext(ctx, id)
		if err == nil && user.ID == "" {
			return nil, errors.New("the reply names no user")
		}
		return user, err
	})
}

func (c *client) socketURL(ctx context.Context) (string, error) {
	return fetch(ctx, c, "apps.connections.open", func(ctx context.Context) (string, error) {
		_, address, err := c.slack.StartSocketModeContext(ctx)
		return address, err
	})
}
