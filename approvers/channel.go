package approvers

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

// A Voter is a person whom a channel has authenticated.
type Voter struct {
	Person string
	// Via says how they were authenticated.
	Via string
	// Vouched are the groups whose external list has the person right now.
	Vouched []string
}

// A Ballot is a person's answer on one digest.
type Ballot struct {
	Digest  envelope.Digest `json:"digest"`
	Vote    Choice          `json:"vote"`
	Comment string          `json:"comment,omitempty"`
}

// A Desk is the lifecycle, as a channel such as Slack needs it.
type Desk interface {
	// Card returns an action's card as it stands now, or [ErrNoRecord].
	Card(ctx context.Context, id string) (*Card, error)

	// Vote counts a vote durably and returns the card after it. A [*Refusal] or
	// [ErrNoRecord] means that it did not count. After any other error it may have.
	Vote(ctx context.Context, voter Voter, id string, ballot Ballot) (*Card, error)

	// Once reports true to one caller per key, across replicas and restarts, for life.
	Once(ctx context.Context, key string, life time.Duration) (first bool, err error)
}

// ErrNoRecord means that the ledger holds no such action.
var ErrNoRecord = errors.New("no record")

// A Refusal tells a person why their vote did not count, and what to do now.
type Refusal struct{ Why, Next string }

func (r *Refusal) Error() string { return r.Why }

// A Messenger keeps cards in front of people.
type Messenger interface {
	// Deliver brings the messages of one card up to date. posted is the last
	// [Delivery.Posted] for this action, or nil. It is called after every change
	// of the action, sometimes without one, and for one action at a time.
	Deliver(ctx context.Context, card *Card, posted []byte) Delivery
}

// A Delivery is what came of one call to a [Messenger].
type Delivery struct {
	// Posted is the messenger's memory, as JSON. It is stored even if Err is set.
	Posted []byte
	// Again is when to call again without a change, to retry or remind; or zero.
	Again time.Time
	// Err is what went wrong, for the log.
	Err error
	// Unseen, if set, is why an open card is not yet before all who are asked.
	// If the deadline comes first, the action is undeliverable and not expired.
	Unseen string
	// Undeliverable, if set, is why the messenger has given up on reaching the
	// approvers. It ends a pending action.
	Undeliverable string
}
