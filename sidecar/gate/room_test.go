package gate

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/countersign-dev/countersign/sidecar/config"
	"github.com/countersign-dev/countersign/sidecar/load"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func (w *world) limiter(limits config.Limits) (_ *load.Limiter, visit func(context.Context) *load.Visit) {
	l := load.New()
	l.Configure(limits, "", slog.New(slog.DiscardHandler))
	return l, func(ctx context.Context) *load.Visit {
		v := new(load.Visit)
		if err := l.Enter(ctx, v, "bot", ""); err != nil {
			w.t.Fatal(err)
		}
		return v
	}
}

func TestAWaitingProposalKeepsNoPayloadInMemory(t *testing.T) {
	proposal := func(arguments []byte) *wire.Proposal {
		return &wire.Proposal{TaskID: "t", Target: "api", Arguments: arguments}
	}
	for name, wait := range map[string]func(context.Context, *Gate, []byte){
		"API": func(ctx context.Context, g *Gate, sent []byte) {
			_, _ = g.Propose(ctx, "bot", proposal(sent), "key", forever)
		},
		"MCP": func(ctx context.Context, g *Gate, sent []byte) {
			_, _ = g.ProposeWithin(ctx, "bot", proposal(sent), forever, forever)
		},
		"proxy": func(ctx context.Context, g *Gate, sent []byte) {
			_, _ = g.Relay(ctx, &Message{Agent: "bot", Target: "api", Task: "t", Wait: forever, Method: "POST", Path: "/large", Body: sent})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start()
			l, visit := w.limiter(w.limits)
			sent := fmt.Appendf(nil, `{"method":"POST","path":"/large","body":"%s"}`, strings.Repeat("x", 2*load.Small))
			ctx, leave := context.WithCancel(t.Context())
			payload, v, handed, left := weak.Make(&sent[0]), visit(ctx), make(chan []byte, 1), make(chan struct{})
			if err := v.HoldBody(len(sent)); err != nil {
				t.Fatal(err)
			}
			handed <- sent
			go func() { wait(v, w.Gate, <-handed); close(left) }()
			defer func() { leave(); <-left }()
			for deadline := time.Now().Add(time.Minute); l.Counts().Agents["bot"] != (load.Use{Waiting: 1}) || payload.Value() != nil; runtime.GC() {
				if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
					t.Fatalf("the payload is still held; the agent uses %+v", l.Counts().Agents["bot"])
				}
			}
		})
	}
}

func TestAStoredResultIsNotGivenWithoutRoomAndIsNotLost(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.targetDoes(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, strings.Repeat("x", 2*load.Small)) })
	ran := w.propose(post("/small"), "", record.Executed)
	_, visit := w.limiter(w.limits)
	hog := visit(t.Context())
	if err := hog.HoldBody(w.limits.Memory); err != nil {
		t.Fatal(err)
	}
	_, err := w.Read(visit(t.Context()), "bot", ran.ID, 0)
	w.wantCode(err, wire.TooManyRequests)
	if problem := w.Problem(err); problem.State != record.Executed || strings.Contains(problem.Detail, "nothing") {
		t.Errorf("the refusal does not say that it ran: %+v", problem)
	}
	hog.Leave()
	again, err := w.Read(visit(t.Context()), "bot", ran.ID, 0)
	if string(w.expect(again, err, record.Executed).Result) != string(ran.Result) {
		t.Error("the result differs")
	}
}
