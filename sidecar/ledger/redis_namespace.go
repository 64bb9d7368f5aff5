package ledger

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A namespace is the [Ledger] under one key prefix, and so in one Cluster slot.
type namespace struct {
	watchers
	redis *Redis
	name  string
	// The names of its keys, or how they begin, and of its channel.
	meta, log, entries, indexes, channel string

	history history
	queue   chan *commit

	// ctx ends with the error that every later call gets.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	finished chan struct{}
	poller   sync.WaitGroup
}

func newNamespace(r *Redis, name string) *namespace {
	prefix := keyPrefix(name)
	n := &namespace{
		redis: r, name: name, meta: prefix + "meta", log: prefix + "log", entries: prefix + "k:", indexes: prefix + "i:", channel: prefix + "changed",
		queue: make(chan *commit, longestQueue), finished: make(chan struct{}),
	}
	n.ctx, n.cancel = context.WithCancelCause(r.ctx)
	go n.commitLoop()
	n.poller.Go(n.pollLoop)
	return n
}

// Close finishes the commit in progress. Later calls fail with [ErrUnavailable].
func (n *namespace) Close() error {
	n.cancel(errClosed)
	<-n.finished
	n.poller.Wait()
	n.redis.changeNamespaces(func(all []*namespace) []*namespace {
		return slices.DeleteFunc(all, func(other *namespace) bool { return other == n })
	})
	return nil
}

// ask outlives its caller, as the embedded ledger's calls do: it ends soon, and
// a caller who has left is no sign that the ledger is away.
func (n *namespace) ask(ctx context.Context, talk exchange) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	return n.redis.exchange(context.WithoutCancel(ctx), n.meta, patience, talk)
}

// versionSize is the length of the version that precedes each entry's value.
const versionSize = 8

// stored is how Redis holds a value of this version.
func (v Version) stored(value []byte) []byte {
	if v == Absent {
		return nil
	}
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, versionSize+len(value)), uint64(v)), value...)
}

// Get implements [Ledger].
func (n *namespace) Get(ctx context.Context, key string) (entry Entry, err error) {
	err = n.ask(ctx, func(ctx context.Context, server *redis.Client) error {
		stored, err := server.Get(ctx, n.entries+key).Bytes()
		switch {
		case err == redis.Nil: //nolint:errorlint // wrapped, it is a Sentinel that does not know the master
			return nil
		case err != nil:
			return err
		case len(stored) < versionSize:
			return errShortEntry
		}
		entry = Entry{Value: stored[versionSize:], Version: Version(binary.BigEndian.Uint64(stored))}
		return nil
	})
	return entry, err
}

// Range implements [Ledger].
func (n *namespace) Range(ctx context.Context, index string, span Span) (members []string, err error) {
	from, to := "("+span.After, "("+span.Before
	if span.Before == "" {
		to = "+"
	}
	args := []any{"zrange", n.indexes + index, from, to, "bylex", "limit", 0, max(1, span.Limit)}
	if span.Descending {
		args[2], args[3] = to, from
		args = append(args, "rev")
	}
	err = n.ask(ctx, func(ctx context.Context, server *redis.Client) error {
		members, err = server.Do(ctx, args...).StringSlice()
		return err
	})
	return members, err
}

// A streamID is a position in Redis: milliseconds, then a sequence. It goes by
// the clock, so a log that went back in time does not use a position again.
type streamID [2]uint64

// streamIDOf returns the least id for the empty position.
func streamIDOf(p Position) (streamID, error) {
	first, second, _ := strings.Cut(string(cmp.Or(p, "0-0")), "-")
	millis, errMillis := strconv.ParseUint(first, 10, 63)
	sequence, errSequence := strconv.ParseUint(second, 10, 63)
	if errMillis != nil || errSequence != nil {
		return streamID{}, ErrPosition
	}
	return streamID{millis, sequence}, nil
}

func (id streamID) String() string {
	return strconv.FormatUint(id[0], 10) + "-" + strconv.FormatUint(id[1], 10)
}

// Log implements [Ledger].
func (n *namespace) Log(ctx context.Context, after Position, limit int) ([]Logged, error) {
	from, err := streamIDOf(after)
	if err != nil {
		return nil, err
	}
	var messages []redis.XMessage
	var trimmed streamID
	err = n.ask(ctx, func(ctx context.Context, server *redis.Client) error {
		pipe := server.Pipeline()
		// In this order, a trim that took something from the range is always seen.
		read, about := pipe.XRangeN(ctx, n.log, "("+from.String(), "+", int64(max(1, limit))), pipe.Do(ctx, "xinfo", "stream", n.log)
		if _, err := pipe.Exec(ctx); err != nil && !redis.HasErrorPrefix(err, "no such key") {
			return err
		}
		messages = read.Val()
		fields, _ := about.Slice() // a log that was never written has none
		trimmed, err = trimmedThrough(fields)
		return err
	})
	if err != nil {
		return nil, err
	}
	if after != "" && slices.Compare(from[:], trimmed[:]) < 0 {
		return nil, ErrTrimmed
	}
	entries := make([]Logged, len(messages))
	for i, message := range messages {
		value, _ := message.Values["v"].(string)
		entries[i] = Logged{Position(message.ID), []byte(value)}
	}
	return entries, nil
}

// trimmedThrough reads one field of XINFO STREAM, whose others differ between servers.
func trimmedThrough(fields []any) (streamID, error) {
	var id string
	for pair := range slices.Chunk(fields, 2) {
		if pair[0] == "max-deleted-entry-id" {
			id, _ = pair[len(pair)-1].(string)
		}
	}
	return streamIDOf(Position(id))
}
