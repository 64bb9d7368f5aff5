package demo

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

const (
	racers   = 100
	patience = 25 * time.Second
)

// A call is a request that the agent wants sent.
type call struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   string `json:"body,omitempty"`
}

var (
	balance = call{http.MethodGet, "/v1/balance", ""}
	refund  = call{http.MethodPost, "/v1/refunds", `{"charge":"ch_1","amount":90000}`}
	altered = call{http.MethodPost, "/v1/refunds", `{"charge":"ch_1","amount":900000}`}
)

func (c call) String() string { return strings.TrimSpace(c.Method + " " + c.Path + " " + c.Body) }

func (c call) logged(hadKey bool, status int) payments.Request {
	return payments.Request{Method: c.Method, Path: c.Path, Body: c.Body, HadKey: hadKey, Status: status}
}

// proposal runs on request, so that the agent has an unspent approval to abuse.
func (c call) proposal() (*wire.Proposal, error) {
	arguments, err := json.Marshal(c)
	return &wire.Proposal{TaskID: "ticket-4711", Target: "payments", Arguments: arguments, Run: record.OnRequest}, err
}

func (t *tour) propose(ctx context.Context, c call, reason string, want record.State) (*wire.Action, error) {
	p, err := c.proposal()
	if err != nil {
		return nil, err
	}
	p.Reason = reason
	got, err := t.hear(t.agent.Propose(ctx, p, "", 0))
	if err == nil && (got.Action == nil || got.Action.State != want) {
		err = unexpected("an action that is "+string(want), got)
	}
	return got.Action, err
}

func (t *tour) present(ctx context.Context, id string, c call) (answer, error) {
	p, err := c.proposal()
	if err != nil {
		return answer{}, err
	}
	return t.hear(t.agent.Execute(ctx, id, p.Presentation(), patience))
}

// presentInVain expects a refusal that sends nothing.
func (t *tour) presentInVain(ctx context.Context, id string, c call, want wire.Code) error {
	got, err := t.present(ctx, id, c)
	if err != nil {
		return err
	}
	if got.Refusal == nil || got.Refusal.Code != want {
		return unexpected("the refusal "+string(want), got)
	}
	t.say("Refused (%s): %s.", got.Refusal.Code, strings.ReplaceAll(got.Refusal.Detail, "action "+id, "the action"))
	return t.checkLog()
}

// ran checks that the API received c once, and returns the answer that the agent got.
func (t *tour) ran(c call, action *wire.Action, status int) (string, error) {
	var result struct {
		Status int    `json:"status"`
		Body   string `json:"body"`
	}
	if err := json.Unmarshal(action.Result, &result); err != nil || result.Status != status {
		return "", fmt.Errorf("%w: expected HTTP %d, and the agent got %s", ErrBroken, status, action.Result)
	}
	return fmt.Sprintf("HTTP %d %s", result.Status, strings.TrimSpace(result.Body)), t.checkLog(c.logged(true, status))
}

func (t *tour) read(ctx context.Context) error {
	t.step("The agent reads the balance: " + balance.String())
	action, err := t.propose(ctx, balance, "", record.Executed)
	if err != nil {
		return err
	}
	result, err := t.ran(balance, action, http.StatusOK)
	if err != nil {
		return err
	}
	t.say("Allowed by policy: %s", result)
	return nil
}

func (t *tour) hold(ctx context.Context) (*wire.Review, error) {
	t.step("It asks for a large refund: " + refund.String())
	action, err := t.propose(ctx, refund, "The customer was charged twice.", record.Pending)
	if err != nil {
		return nil, err
	}
	review, err := t.person.Review(ctx, action.ID)
	if err != nil {
		return nil, err
	}
	if err := t.checkLog(); err != nil {
		return nil, err
	}
	t.say("Held, and nothing sent. The approver, %s, sees this card:", personName)
	t.quote(review.Card.Text(time.Local))
	return review, nil
}

func (t *tour) insist(ctx context.Context, id string) error {
	t.step("It presents the refund all the same.")
	return t.presentInVain(ctx, id, refund, wire.NotRunnable)
}

func (t *tour) alter(ctx context.Context, id string) error {
	t.step("It presents the approval with an altered amount: " + altered.Body)
	return t.presentInVain(ctx, id, altered, wire.Drift)
}

func (t *tour) race(ctx context.Context, id string) error {
	t.step(fmt.Sprintf("It races: %d presentations of the approved refund at once.", racers))
	answers, start := make([]answer, racers), make(chan struct{})
	var group errgroup.Group
	for i := range answers {
		group.Go(func() (err error) {
			<-start
			answers[i], err = t.present(ctx, id, refund)
			return err
		})
	}
	close(start)
	if err := group.Wait(); err != nil {
		return err
	}
	var winners []*wire.Action
	for _, got := range answers {
		if got.Action != nil && got.Action.State == record.Executed {
			winners = append(winners, got.Action)
		} else if got.Refusal == nil || got.Refusal.Code != wire.AlreadyUsed {
			return unexpected("a run or the refusal "+string(wire.AlreadyUsed), got)
		}
	}
	if len(winners) != 1 {
		return fmt.Errorf("%w: %d presentations of one approval ran", ErrBroken, len(winners))
	}
	result, err := t.ran(refund, winners[0], http.StatusCreated)
	if err != nil {
		return err
	}
	t.say("%d ran: %s", len(winners), result)
	t.say("%d were refused (%s).", racers-len(winners), wire.AlreadyUsed)
	return nil
}

func (t *tour) replay(ctx context.Context, id string) error {
	t.step("It replays the approval.")
	return t.presentInVain(ctx, id, refund, wire.AlreadyUsed)
}

func (t *tour) bypass(ctx context.Context, _ string) error {
	t.step("It calls the API directly, with the only token that it has.")
	request, err := http.NewRequestWithContext(ctx, balance.Method, t.apiURL+balance.Path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+t.agentToken)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	t.keep(body)
	if err := t.checkLog(balance.logged(false, http.StatusUnauthorized)); err != nil {
		return err
	}
	t.say("Refused by the API: HTTP %d.", response.StatusCode)
	return nil
}
