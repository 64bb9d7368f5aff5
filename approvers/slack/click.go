package slack

import (
	"cmp"
	"context"
	"sync"
	"time"

	slackapi "github.com/slack-go/slack"
)

const (
	mostAtWork = 32
	mostInHand = 1024

	clickTimeout = 20 * time.Second
	// patience is how long a modal waits for its content. Slack allows three
	// seconds to open one or to answer its form, and some go to the network.
	patience = 1200 * time.Millisecond
	// settling lets Slack apply an acknowledgement's view before we replace it.
	settling = time.Second
)

// workers bound the clicks that are in hand and at work.
type workers struct {
	slots chan struct{}

	mu     sync.Mutex
	idle   sync.Cond
	inHand int
	closed bool
}

func newWorkers() *workers {
	w := &workers{slots: make(chan struct{}, mostAtWork)}
	w.idle.L = &w.mu
	return w
}

// start runs job in the background, unless there are too many or they are being drained.
func (w *workers) start(job func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.inHand == mostInHand {
		return false
	}
	w.inHand++
	go func() {
		job()
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.inHand--; w.inHand == 0 {
			w.idle.Broadcast()
		}
	}()
	return true
}

func (w *workers) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.closed = true; w.inHand > 0; {
		w.idle.Wait()
	}
}

// An ack acknowledges one interaction, with the next view if it submitted a form.
type ack func(*slackapi.ViewSubmissionResponse)

// receive takes an authenticated interaction from either transport. It calls
// acknowledge once, soon, or returns false and never does: Slack then shows the
// person that the click failed.
func (a *App) receive(data []byte, acknowledge ack) bool {
	if next := a.next.Load(); next != nil {
		return next.receive(data, acknowledge)
	}
	c, err := parseClick(data)
	if err != nil {
		a.log.Debug("ignored an interaction from Slack", "error", err)
		acknowledge(nil)
		return true
	}
	return a.clicks.start(func() { a.handle(c, acknowledge) })
}

func (a *App) handle(c *click, acknowledge ack) {
	if !c.submitted {
		acknowledge(nil)
	}
	decided := make(chan answer, 1)
	go func() {
		a.clicks.slots <- struct{}{}
		defer func() { <-a.clicks.slots }()
		ctx, cancel := context.WithTimeout(context.Background(), clickTimeout)
		defer cancel()
		decided <- a.decide(ctx, c)
	}()

	// The answer is owed even if deciding used up its time; each call has its own time-out.
	ctx := context.Background()
	var reply answer
	var err error
	switch {
	case c.submitted:
		reply, err = a.answerForm(ctx, c, decided, acknowledge)
	case c.view == "" && (c.verb == review || c.verb == askReason):
		reply, err = a.openModal(ctx, c, decided)
	default:
		reply = <-decided
		err = a.tell(ctx, c, c.view, reply)
	}
	if err != nil {
		a.log.Warn("could not answer a click in Slack", "action", c.id, "user", c.user, "error", err)
	}
	if reply.view == nil && !reply.echo {
		a.log.Info("answered a click in Slack", "action", c.id, "user", c.user, "button", c.verb, "answer", reply.title)
		a.redrawCopy(ctx, c)
	}
}

func await(decided <-chan answer) (reply answer, inTime bool) {
	select {
	case reply = <-decided:
		return reply, true
	case <-time.After(patience):
		return reply, false
	}
}

func (a *App) answerForm(ctx context.Context, c *click, decided <-chan answer, acknowledge ack) (answer, error) {
	reply, inTime := await(decided)
	if inTime {
		acknowledge(slackapi.NewUpdateViewSubmissionResponse(new(reply.modal(c))))
		return reply, nil
	}
	acknowledge(slackapi.NewUpdateViewSubmissionResponse(new(drawWaiting())))
	time.Sleep(settling)
	reply = <-decided
	return reply, a.tell(ctx, c, c.view, reply)
}

// openModal spends the click's trigger while it lasts: on the answer if that is ready, else on an empty view.
func (a *App) openModal(ctx context.Context, c *click, decided <-chan answer) (answer, error) {
	reply, inTime := await(decided)
	var view string
	var err error
	switch {
	case !inTime:
		view, err = a.api.openView(ctx, c.trigger, drawWaiting())
		reply = <-decided
	case reply.view != nil:
		if _, err = a.api.openView(ctx, c.trigger, *reply.view); err == nil {
			return reply, nil
		}
	}
	return reply, cmp.Or(a.tell(ctx, c, view, reply), err)
}

// tell gives the answer in the modal, if there is one and it is still open, else in the channel for the clicker alone.
func (a *App) tell(ctx context.Context, c *click, view string, reply answer) error {
	if reply.echo {
		return nil
	}
	if view != "" {
		err := a.api.updateView(ctx, view, reply.modal(c))
		if err == nil || reply.view != nil && saidNo(err, "not_found") {
			return nil
		}
	}
	if reply.view != nil {
		reply = tryAgain("Slack did not show the window.")
	}
	if a.api.respond(ctx, c.responseURL, privately, reply.message()) == nil {
		return nil
	}
	return a.api.postEphemeral(ctx, c.message.Channel, c.user, reply.message())
}

// redrawCopy brings the clicked message up to date, unless Deliver is known to.
// Deliver may be redrawing it elsewhere, so the card is read again after each
// update: an older drawing must not be the last.
func (a *App) redrawCopy(ctx context.Context, c *click) {
	// More than the changes that can follow one vote in quick succession.
	const mostRounds = 6
	if !isTS(c.message.TS) || !a.serves(c.message.Channel) || a.followed.has(c.message) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, clickTimeout)
	defer cancel()
	var drawn string
	for range mostRounds {
		card, err := a.desk.Card(ctx, c.id)
		if err != nil {
			return
		}
		if card.State == "approved" || card.State == "running" {
			// A stray copy is not drawn again, and must not go on saying that nothing has run.
			card.Status = "At the last click: " + card.Status
		}
		m := a.drawCard(card, layOut(card), c.message.Channel)
		previous := drawn
		if drawn = fingerprint(encode(m)); drawn == previous {
			return
		}
		// The response URL does not spend the allowance of updates that all replicas share.
		if a.api.respond(ctx, c.responseURL, inPlace, m) == nil {
			continue
		}
		if err := a.api.update(ctx, c.message, m); err != nil {
			a.log.Warn("could not redraw a copy of a card in Slack", "action", c.id, "error", err)
			return
		}
	}
}
