package slack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

const (
	firstRetry = time.Second
	// A post is given up at this many refusals, or after RetryFor and this many tries.
	mostRefusals = 4
	fewestTries  = 3

	longestPostWait   = 15 * time.Second
	longestUpdateWait = 5 * time.Minute
	// How long a card that takes no more votes is redrawn in vain.
	redrawFor = 24 * time.Hour

	// With less time than this to decide, a reminder would only repeat the card.
	shortestReminded = time.Minute
)

// A delivery is one call of Deliver.
type delivery struct {
	*App
	card   *approvers.Card
	layout layout
	memory *memory
	result approvers.Delivery
}

// Deliver implements [approvers.Messenger]. It never sleeps, and calls Slack only
// for what would change. Calls for different actions may run at once.
func (a *App) Deliver(ctx context.Context, card *approvers.Card, posted []byte) approvers.Delivery {
	d := &delivery{App: a, card: card, layout: layOut(card), memory: recall(posted)}
	asked := d.askedChannels()
	for _, channel := range asked {
		if d.memory.Channels[channel] == nil {
			d.memory.Channels[channel] = &posting{}
		}
	}
	d.planReminder()
	for _, channel := range slices.Sorted(maps.Keys(d.memory.Channels)) {
		if a.serves(channel) {
			d.tend(ctx, channel, slices.Contains(asked, channel) && d.result.Undeliverable == "")
		} else {
			delete(d.memory.Channels, channel)
		}
	}
	d.alert(ctx)
	d.result.Posted = encode(d.memory)
	return d.result
}

func (a *App) serves(channel string) bool {
	for _, group := range a.config.Groups {
		if group.Channel == channel {
			return channel != ""
		}
	}
	return false
}

// askedChannels returns the channels in which people must be able to vote now.
func (d *delivery) askedChannels() (channels []string) {
	if !d.card.Open {
		return nil
	}
	for _, need := range d.card.Needs {
		channel := d.config.Groups[need.Group].Channel
		if channel == "" {
			d.result.Undeliverable = fmt.Sprintf("group %s has no Slack channel; set groups.%[1]s.channel", need.Group)
			return nil
		}
		channels = append(channels, channel)
	}
	return channels
}

func (d *delivery) planReminder() {
	if !d.card.Open || d.memory.Digest == d.card.Digest {
		return
	}
	d.memory.Digest, d.memory.RemindAt = d.card.Digest, time.Time{}
	end := d.card.Deadline.Time()
	if left := end.Sub(d.now()); left >= shortestReminded {
		d.memory.RemindAt = end.Add(-left / 4)
	}
}

// tend brings one channel up to date. Only where asked does it send anything new.
func (d *delivery) tend(ctx context.Context, channel string, asked bool) {
	p, m := d.memory.Channels[channel], d.drawCard(d.card, d.layout, channel)
	drawn := fingerprint(encode(m))
	remind := asked && d.reminderDue(p)
	var errs []error

	// Slack does not tell us when a message is deleted, so one is tested before people are sent to it.
	if p.TS != "" && (p.Drawn != drawn || remind) {
		err := d.api.update(ctx, place{channel, p.TS}, m)
		switch {
		case err == nil:
			p.Drawn = drawn
		case saidNo(err, "message_not_found"):
			*p = posting{}
		default:
			// It may have been applied all the same.
			p.Drawn, errs = "", append(errs, err)
		}
	}
	if p.TS == "" {
		if !asked {
			delete(d.memory.Channels, channel)
			return
		}
		ts, err := d.api.post(ctx, channel, m)
		if err != nil {
			d.postFailed(ctx, channel, p, failureOf(err))
			return
		}
		*p = posting{TS: ts, Drawn: drawn}
		if remind {
			// The new message has just pinged whoever the reminder would.
			p.Reminded, remind = d.card.Digest, false
		}
	}
	at := place{channel, p.TS}
	d.followed.set(at, p.Drawn == drawn)
	if p.ReminderTS != "" && (!asked || p.Reminded != d.card.Digest) {
		errs = append(errs, d.retireReminder(ctx, channel, p))
	}
	if remind {
		errs = append(errs, d.remind(ctx, at, p))
	}
	if asked && d.layout.form == inFile && !d.card.Unreadable && p.Filed != d.card.Digest {
		errs = append(errs, d.file(ctx, at, p))
	}
	d.upkeepEnded(channel, &p.Failing, errs...)
}

// reminderDue reports whether to remind now, and asks to be called again if it is too early.
func (d *delivery) reminderDue(p *posting) bool {
	now, due := d.now(), d.memory.RemindAt
	if due.IsZero() || p.Reminded == d.card.Digest || !now.Before(d.card.Deadline.Time()) {
		return false
	}
	if now.Before(due) {
		d.againAt(due)
		return false
	}
	return true
}

func (d *delivery) remind(ctx context.Context, at place, p *posting) error {
	ts, err := d.api.post(ctx, at.Channel, d.drawReminder(d.card, at.Channel), slackapi.MsgOptionTS(at.TS), slackapi.MsgOptionBroadcast())
	if err == nil {
		p.Reminded, p.ReminderTS = d.card.Digest, ts
	}
	return err
}

// retireReminder matters because the reminder is below its card, and so is read first.
func (d *delivery) retireReminder(ctx context.Context, channel string, p *posting) error {
	err := d.api.update(ctx, place{channel, p.ReminderTS}, drawSpentReminder(d.card))
	if err != nil && !saidNo(err, "message_not_found") {
		return err
	}
	p.ReminderTS = ""
	return nil
}

func (d *delivery) file(ctx context.Context, at place, p *posting) error {
	err := d.api.upload(ctx, at, "action-"+shownID(d.card)+"-"+shownDigest(d.card)+".txt", d.card.Text(time.UTC))
	if err == nil {
		p.Filed = d.card.Digest
	}
	return err
}

func (d *delivery) postFailed(ctx context.Context, channel string, p *posting, f *failure) {
	d.report(channel, f)
	d.result.Unseen = fmt.Sprintf("Slack did not take it for channel %s: %s", channel, f.reason)
	now := d.now()
	switch {
	case f.kind == limited:
		// Slack is there, and the time that it makes us wait must not count against the card.
		p.Failing = streak{}
		d.againAt(f.until)
		return
	case errors.Is(ctx.Err(), context.Canceled):
		d.againAt(now.Add(firstRetry))
		return
	}
	failingFor := p.Failing.extend(now)
	wait := min(failingFor, longestPostWait, d.config.RetryFor-failingFor)
	if f.kind == refused {
		p.Failing.Refusals++
		wait = firstRetry
	}
	if p.Failing.Refusals >= mostRefusals || failingFor >= d.config.RetryFor && p.Failing.Tries >= fewestTries {
		d.result.Undeliverable = fmt.Sprintf("Slack did not take the card for channel %s: %s; %s", channel, f.reason, f.remedy())
		return
	}
	d.againAt(now.Add(max(wait, firstRetry)))
}

// upkeepEnded plans the retry of an update, reminder, file or alert. No decision waits for these, so none is fatal.
func (d *delivery) upkeepEnded(channel string, failing *streak, errs ...error) {
	if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) == 0 {
		*failing = streak{}
		return
	}
	now := d.now()
	failingFor := failing.extend(now)
	for _, err := range errs {
		f := failureOf(err)
		d.report(channel, f)
		if f.kind == limited {
			d.againAt(f.until)
		} else if d.card.Open || failingFor < redrawFor {
			d.againAt(now.Add(min(max(failingFor, firstRetry), longestUpdateWait)))
		}
	}
}

// extend counts a failure and returns the streak's age. Waiting that long each time doubles the wait.
func (s *streak) extend(now time.Time) time.Duration {
	if s.Since.IsZero() || s.Since.After(now) {
		s.Since = now.UTC()
	}
	s.Tries++
	return now.Sub(s.Since)
}

func (d *delivery) report(channel string, f *failure) {
	if f.heldBack {
		// The call that began the pause was reported, and a backlog would flood the log.
		return
	}
	d.result.Err = errors.Join(d.result.Err, fmt.Errorf("channel %s: %w", channel, f))
}

func (d *delivery) againAt(t time.Time) {
	if d.result.Again.IsZero() || t.Before(d.result.Again) {
		d.result.Again = t
	}
}
