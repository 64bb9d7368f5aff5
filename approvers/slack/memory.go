package slack

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/envelope"
)

const memoryVersion = 1

// A memory is what the ledger keeps for us about one card. Whoever can write the
// ledger can alter it, so it is only compared, and never shown.
type memory struct {
	Version int `json:"v"`
	// RemindAt is when to remind people of Digest; zero means never.
	Digest   envelope.Digest     `json:"digest,omitempty"`
	RemindAt time.Time           `json:"remind_at,omitzero"`
	Channels map[string]*posting `json:"channels,omitempty"`
	Alerts   map[string]alerting `json:"alerts,omitempty"`
}

// An alerting is how far one channel has been told of the card's alert.
type alerting struct {
	Told    bool   `json:"told,omitzero"`
	Failing streak `json:"failing,omitzero"`
}

// A posting is the card's message in one channel.
type posting struct {
	TS string `json:"ts,omitempty"`
	// Drawn is the fingerprint of what the message shows.
	Drawn string `json:"drawn,omitempty"`
	// Reminded and Filed are the digests for which the reminder and the file were sent.
	Reminded envelope.Digest `json:"reminded,omitempty"`
	Filed    envelope.Digest `json:"filed,omitempty"`
	// ReminderTS is the reminder's message, for as long as it asks for a decision.
	ReminderTS string `json:"reminder_ts,omitempty"`
	Failing    streak `json:"failing,omitzero"`
}

// A streak is an unbroken run of failures.
type streak struct {
	Since    time.Time `json:"since"`
	Tries    int       `json:"tries"`
	Refusals int       `json:"refusals,omitzero"`
}

// recall reads a memory. One that is damaged or of another version is as good as none.
func recall(posted []byte) *memory {
	var m memory
	intact := json.Unmarshal(posted, &m) == nil && m.Version == memoryVersion
	for _, p := range m.Channels {
		intact = intact && p != nil && (p.TS == "" || isTS(p.TS)) && (p.ReminderTS == "" || isTS(p.ReminderTS))
	}
	if !intact {
		m = memory{Version: memoryVersion}
	}
	if m.Channels == nil {
		m.Channels = make(map[string]*posting)
	}
	if m.Alerts == nil {
		m.Alerts = make(map[string]alerting)
	}
	return &m
}

func fingerprint(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// A place is where a message is.
type place struct {
	Channel string `json:"channel"`
	TS      string `json:"ts"`
}

// recent says of the last few thousand messages whether this process has kept them
// up to date. Forgetting one costs a needless redraw when it is clicked.
type recent struct {
	mu         sync.Mutex
	young, old map[place]bool
}

func (r *recent) set(at place, upToDate bool) {
	const generation = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil || len(r.young) == generation {
		r.young, r.old = make(map[place]bool), r.young
	}
	r.young[at] = upToDate
	delete(r.old, at)
}

func (r *recent) has(at place) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.young[at] || r.old[at]
}
