package slack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	slackapi "github.com/slack-go/slack"
)

const (
	alertLead = "Check the target"

	// Slack takes about one post a second in a channel. Alerts get a third of
	// that, so that a storm of them leaves room for cards that wait for a decision.
	alertGap   = 3 * time.Second
	alertBurst = 3
)

// alert tells each channel that must know, once.
func (d *delivery) alert(ctx context.Context) {
	if d.card.Alert == "" {
		return
	}
	var channels []string
	for _, name := range d.card.Tell {
		if channel := d.config.Groups[name].Channel; channel == "" {
			d.result.Err = errors.Join(d.result.Err, fmt.Errorf("group %s cannot be alerted; set groups.%[1]s.channel", name))
		} else if !d.memory.Alerts[channel].Told && !slices.Contains(channels, channel) {
			channels = append(channels, channel)
		}
	}
	for _, channel := range channels {
		if turn := d.alerts.turn(channel, d.now()); !turn.IsZero() {
			d.againAt(turn)
			continue
		}
		state, err := d.memory.Alerts[channel], d.tell(ctx, channel)
		state.Told = err == nil
		d.upkeepEnded(channel, &state.Failing, err)
		d.memory.Alerts[channel] = state
	}
}

// tell posts something new, because an edit notifies nobody.
func (d *delivery) tell(ctx context.Context, channel string) error {
	if p := d.memory.Channels[channel]; p != nil && p.TS != "" {
		const longestAlert = 1000
		reply := newMessage(alertLead+": "+d.card.Headline, paragraph(slices.Concat(
			[]line{bold(icon(d.card) + " " + clip(d.card.Alert, longestAlert))}, identify(d.card), []line{d.onCall(d.card, channel)})...))
		_, err := d.api.post(ctx, channel, reply, slackapi.MsgOptionTS(p.TS), slackapi.MsgOptionBroadcast())
		return err
	}
	m := d.drawCard(d.card, d.layout, channel)
	ts, err := d.api.post(ctx, channel, m)
	if err == nil {
		d.memory.Channels[channel] = &posting{TS: ts, Drawn: fingerprint(encode(m))}
	}
	return err
}

// A pacer spaces this process's alerts in each channel.
type pacer struct {
	mu     sync.Mutex
	queues map[string]queue
}

// A queue is paid up to busyUntil, and has sent those who must wait to times up to last.
type queue struct{ busyUntil, last time.Time }

// turn returns zero if an alert may be posted now, else when to ask again. Each
// caller gets another time, so that a backlog does not come back all at once.
func (p *pacer) turn(channel string, now time.Time) (again time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[channel]
	if owed := max(q.busyUntil.Sub(now), 0); owed <= (alertBurst-1)*alertGap {
		q.busyUntil = now.Add(owed + alertGap)
	} else {
		q.last = now.Add(max(q.last.Sub(now), 0) + alertGap)
		again = q.last
	}
	if p.queues == nil {
		p.queues = make(map[string]queue)
	}
	p.queues[channel] = q
	return again
}
