package gate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/countersign-dev/countersign/approvers"
	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/ledger"
	"github.com/countersign-dev/countersign/sidecar/record"
)

const (
	cardsEvery = 250 * time.Millisecond
	// fleeting states usually end before a redraw would, and chat services limit redraws.
	fleeting = 500 * time.Millisecond

	mostDeliveries  = 8
	longestDelivery = 30 * time.Second
	unreadableRetry = time.Minute
	deliveryLease   = 5 * time.Second
)

// queueCard asks for the card to be drawn, in the batch that changes it. The
// batch's version keeps a later request from being struck off with an earlier one.
func (c *change) queueCard() {
	at := c.now
	if c.State == record.Approved || c.State == record.Running || c.Checking() {
		at = at.Add(fleeting)
	}
	c.batch.Insert(cardsIndex, dueMember(at, c.id())+"/"+strconv.FormatUint(uint64(c.batch.Version()), 36))
	c.batch.Announce(cardsIndex)
}

// deliverCards gives the messenger each card that has changed or fallen due.
func (g *Gate) deliverCards(ctx context.Context) {
	queued, stop := g.ledger.Watch(cardsIndex)
	defer stop()
	slots := make(chan struct{}, mostDeliveries)
	for pauseUnless(ctx, cardsEvery, queued) {
		var ids []string
		requests := make(map[string][]string)
		err := g.walk(ctx, cardsIndex, dueMember(g.now()+1, ""), func(member string) error {
			id := idOfDue(member)
			if requests[id] == nil {
				ids = append(ids, id)
			}
			requests[id] = append(requests[id], member)
			return nil
		})
		if err != nil {
			pause(ctx, time.Second)
		}
		slices.Sort(ids) // oldest first
		for _, id := range ids {
			release, _ := g.drawing.claim(id)
			if release == nil {
				continue
			}
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				release()
				return
			}
			// A post that is cut off halfway would be made again.
			g.background.finish(func(ctx context.Context) {
				defer func() { <-slots; release() }()
				if err := g.deliver(ctx, id, requests[id]); err != nil && !overtaken(err) {
					g.logDeliveryFailure(id, err)
					pause(g.background.draining, time.Second)
				}
			})
		}
	}
}

func (g *Gate) deliver(ctx context.Context, id string, requests []string) error {
	ctx, cancel := context.WithTimeout(ctx, longestDelivery)
	defer cancel()
	done := ledger.NewBatch()
	if g.shared {
		if err := g.holdLease(ctx, drawingKey(id)); err != nil {
			return err
		}
		done.Delete(drawingKey(id))
	}
	for _, request := range requests {
		done.Remove(cardsIndex, request)
	}
	h, err := g.current(ctx, id)
	if err == nil {
		err = g.redraw(ctx, h, done)
	}
	if errors.Is(err, ledger.ErrUnavailable) || overtaken(err) {
		return err
	}
	if errors.Is(err, errNoRecord) {
		err = nil
	} else if err != nil {
		done.Insert(cardsIndex, dueMember(g.now().Add(unreadableRetry), id))
	}
	cancel()
	if err := g.commit(ctx, done); err != nil {
		return err
	}
	g.unsaved.Delete(id)
	return err
}

// redraw calls the messenger, and puts what it must remember into done.
func (g *Gate) redraw(ctx context.Context, h *held, done *ledger.Batch) error {
	posted, err := g.ledger.Get(ctx, cardKey(h.id()))
	// Otherwise a ledger that reads but does not write would have the card posted at every try.
	if unsaved, held := g.unsaved.Load(h.id()); held {
		posted.Value = unsaved.([]byte)
	}
	if err != nil || posted.Value == nil && h.State != record.Pending && h.Effect() != record.Contradicted {
		return err
	}
	// Only signed actions have cards, so this one has had its signature taken off.
	if !h.Asked() && h.Vouched == "" {
		h = &held{Record: h.Record}
	}
	card, err := g.card(ctx, h)
	if err != nil {
		return err
	}
	delivery := g.messenger.Deliver(ctx, card, posted.Value)
	if delivery.Err != nil {
		g.logDeliveryFailure(h.id(), delivery.Err)
	}
	if delivery.Unseen != "" {
		done.Put(unseenKey(h.id()), []byte(delivery.Unseen), g.begin(h).life())
	} else {
		done.Delete(unseenKey(h.id()))
	}
	if delivery.Posted != nil {
		g.unsaved.Store(h.id(), delivery.Posted)
		done.Put(cardKey(h.id()), delivery.Posted, g.begin(h).life())
	}
	again := delivery.Again
	if delivery.Undeliverable != "" && g.giveUp(ctx, card, delivery.Undeliverable) != nil {
		again = g.clock().Add(time.Second)
	}
	if !again.IsZero() {
		done.Insert(cardsIndex, dueMember(envelope.At(again)+1, h.id()))
	}
	return nil
}

// logDeliveryFailure keeps a backlog of cards from repeating one warning.
func (g *Gate) logDeliveryFailure(id string, err error) {
	g.telemetry.CardFailed(g.deployment)
	g.log.Log(context.Background(), g.deliveryWarned.level(g.now(), slog.LevelWarn), "delivering a card", "id", id, "error", err)
}

func (g *Gate) giveUp(ctx context.Context, card *approvers.Card, why string) error {
	_, err := g.update(ctx, card.ID, func(c *change) error {
		if c.State != record.Pending || c.Proposal.Digest != card.Digest {
			return errUnchanged
		}
		return c.End(c.now, record.Undeliverable, sidecarCause("%s", why))
	})
	return err
}

// holdLease takes a lease, and renews it until ctx ends.
func (g *Gate) holdLease(ctx context.Context, key string) error {
	take := func() error {
		batch := ledger.NewBatch()
		batch.Lease(key, g.instance, deliveryLease)
		return g.ledger.Commit(ctx, batch)
	}
	if err := take(); err != nil {
		return err
	}
	go func() {
		for pause(ctx, deliveryLease/3) {
			_ = take() // a lost lease costs a duplicate card at worst
		}
	}()
	return nil
}
