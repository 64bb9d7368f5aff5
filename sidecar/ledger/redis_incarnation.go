package ledger

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed redis_incarnation.lua
var incarnationLua string

// A full Redis can still be read, and reading a record takes the incarnation.
var incarnationScript = newScript("#!lua flags=allow-oom\n" + incarnationLua + "return {incarnation, digits(writes)}")

type script struct{ source, hash string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

const (
	// vetEvery is how often the eviction policy is looked at.
	vetEvery = 2 * time.Second
	// spareLife is how long indexes and the meta key outlast the longest-lived entry.
	spareLife = 30 * 24 * time.Hour
	// replicaPatience leaves time to hear that replicas did not answer.
	replicaPatience = patience / 2
)

// history is the furthest that this process has seen a namespace get. A script
// that finds fewer writes on the same server knows that it went back in time.
type history struct {
	mu          sync.Mutex
	incarnation string
	writes      int64
	vetted      time.Time
}

func (h *history) recall() (incarnation string, writes int64, vetDue bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.incarnation, h.writes, time.Since(h.vetted) > vetEvery
}

func (h *history) note(incarnation string, writes int64, vetted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Replies can overtake each other.
	if server, _, _ := strings.Cut(incarnation, "."); writes > h.writes || !strings.HasPrefix(h.incarnation, server) {
		h.incarnation, h.writes = incarnation, writes
	}
	if vetted {
		h.vetted = time.Now()
	}
}

func (h *history) vetAgain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.vetted = time.Time{}
}

// A scriptCall is one run of a script that begins with redis_incarnation.lua.
type scriptCall struct {
	script script
	// keys follow the meta key, and args follow those of redis_incarnation.lua.
	keys, args  []any
	longestLife time.Duration
	vet         bool
	// replicas, if not 0, has WAIT follow on the same connection.
	replicas int
}

type scriptReply struct {
	incarnation  string
	results      []string
	acknowledged int64
}

func (n *namespace) run(ctx context.Context, server *redis.Client, call scriptCall) (scriptReply, error) {
	const epochLength = 16
	known, writes, vet := n.history.recall()
	vet = vet || call.vet
	args := make([]any, 0, 10+len(call.keys)+len(call.args))
	args = append(append(args, "evalsha", call.script.hash, 1+len(call.keys), n.meta), call.keys...)
	args = append(args, RedisFormat, known, writes, rand.Text()[:epochLength], vet, call.longestLife.Milliseconds()+spareLife.Milliseconds())
	args = append(args, call.args...)

	values, acknowledged, err := sendAndWait(ctx, server, args, call.replicas)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		// It did not run, so this is not a second run.
		args[0], args[1] = "eval", call.script.source
		values, acknowledged, err = sendAndWait(ctx, server, args, call.replicas)
	}
	if err == nil && len(values) < 2 {
		err = errors.New("the script's reply is too short")
	}
	if err == nil {
		writes, err = strconv.ParseInt(values[1], 10, 64)
	}
	if err != nil {
		n.history.vetAgain()
		return scriptReply{}, err
	}
	n.history.note(values[0], writes, vet)
	return scriptReply{values[0], values[2:], acknowledged}, nil
}

// sendAndWait uses a pipeline because WAIT covers only the writes of its own connection.
func sendAndWait(ctx context.Context, server *redis.Client, args []any, replicas int) (values []string, acknowledged int64, err error) {
	script := redis.NewStringSliceCmd(ctx, args...)
	wait := redis.NewIntCmd(ctx, "wait", replicas, replicaPatience.Milliseconds())
	commands := []redis.Cmder{script, wait}
	if replicas == 0 {
		commands = commands[:1]
	}
	_, err = server.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, commands...) })
	return script.Val(), wait.Val(), err
}

// Incarnation changes when Redis restarts, is promoted, is flushed or loads a snapshot.
func (n *namespace) Incarnation(ctx context.Context) (string, error) {
	var reply scriptReply
	err := n.ask(ctx, func(ctx context.Context, server *redis.Client) (err error) {
		reply, err = n.run(ctx, server, scriptCall{script: incarnationScript})
		return err
	})
	return reply.incarnation, err
}
