package executors_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/executors"
)

func TestTheTargetGetsWhatWasDigestedAndNothingElse(t *testing.T) {
	s := serveTLS(t, ok)
	target := s.target(t)
	target.HTTP.URL += "/base/"
	g := newGate(t, target)
	p := g.allow(`{"method":"PUT","path":"/projects/group%2Frepo/a|b/%61?q=a+b&a[]=1","headers":{"X-Tag":["b"," a "]},"body":"{ \"note\": \"🙂\" }"}`)
	capture(must(g.execute(p)), 100)
	got := s.received()[0]
	equal(t, "request", got.method+" "+got.uri, "PUT /base/projects/group%2Frepo/a|b/%61?q=a+b&a[]=1")
	equal(t, "host", "https://"+got.host, s.URL)
	equal(t, "body", got.body, `{ "note": "🙂" }`)
	equal(t, "headers", fmt.Sprint(got.header),
		"map[Authorization:[Bearer "+canary+"] Content-Length:[18] Content-Type:[application/json] User-Agent:[countersign] X-Tag:[b a]]")
	equal(t, "arguments", string(p.Action.Arguments), `{"body":{"length":18,"sha256":"`+envelope.PayloadOf([]byte(got.body)).SHA256+
		`"},"headers":{"content-type":["application/json"],"user-agent":["countersign"],"x-tag":["b","a"]},"method":"PUT","path":"/projects/group%2Frepo/a|b/%61?q=a+b&a[]=1"}`)
	equal(t, "binding", p.Action.ActingSurface+" "+p.Action.Operation+" "+p.Action.Target.Address, "support/http http.request "+s.URL+"/base")
}

func TestLargeIntegersKeepTheirDigitsEverywhere(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	digests := map[envelope.Digest]bool{}
	for i, id := range []string{"9007199254740992", "9007199254740993", "21000000"} {
		body := `{"id":` + id + `}`
		p := g.allow(postOf(body))
		capture(must(g.execute(p)), 100)
		equal(t, "wire", s.received()[i].body, body)
		equal(t, "in the view", bytes.Contains(p.Request.View(), []byte(`"json":`+body)), true)
		card := must(executors.Describe(p.Action, p.Request.Payload()))
		equal(t, "card", card.Fields[len(card.Fields)-1], executors.Field{Name: "Body", Value: body})
		p.Action.Nonce = "the same"
		digests[digestOf(p.Action)] = true
	}
	equal(t, "distinct digests", len(digests), 3)
}

func TestATargetThatCommitsAndStallsIsUnknown(t *testing.T) {
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	target := s.target(t)
	target.Timeout = 300 * time.Millisecond
	g := newGate(t, target)
	_, err := g.execute(g.allow(post))
	wantFamily(t, err, executors.ErrUnknown)
	<-s.closed
	s.want(t, 1, 1)
}

func TestAHangUpOnAWarmConnectionIsNeverResent(t *testing.T) {
	hangUp := func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang-up" {
			panic(http.ErrAbortHandler)
		}
	}
	for _, arguments := range []string{
		`{"method":"GET","path":"/hang-up"}`,
		`{"method":"POST","path":"/hang-up","body":"x"}`,
		`{"method":"POST","path":"/hang-up","body":"x","headers":{"Idempotency-Key":"k"}}`,
	} {
		overBoth(t, hangUp, func(t *testing.T, s *server, g *gate) {
			g.run(get)
			_, err := g.execute(g.allow(arguments))
			wantFamily(t, err, executors.ErrUnknown)
			s.want(t, 2, 1)
		})
	}
}

func TestARedirectIsTheResult(t *testing.T) {
	other := serve(t, ok)
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	})
	got := newGate(t, s.target(t)).run(post)
	equal(t, "status", got.Status, http.StatusTemporaryRedirect)
	equal(t, "location", got.Headers["location"], other.URL)
	other.want(t, 0, 0)
}

func TestConnectionsAreReusedExceptForPeople(t *testing.T) {
	overBoth(t, ok, func(t *testing.T, s *server, g *gate) {
		large := strings.Repeat("x", 3<<20)
		for _, arguments := range []string{get, post, `{"method":"HEAD","path":"/"}`, get} {
			g.run(arguments)
		}
		s.want(t, 4, 1)
		capture(must(g.execute(g.seal(g.prepare(postOf(large)), asked))), 100)
		s.want(t, 5, 2)
		last := s.received()[4]
		equal(t, "large body", last.body, large)
		equal(t, "TLS resumed", last.tls != nil && last.tls.DidResume, s.TLS != nil)
	})
}

func TestAConnectionThatTheTargetClosedIsNotUsed(t *testing.T) {
	overBoth(t, ok, func(t *testing.T, s *server, g *gate) {
		g.run(get)
		s.CloseClientConnections()
		<-s.closed
		equal(t, "closed while idle", g.run(post).Body, "ok")
		result := must(g.Execute(t.Context(), g.allow(post), func(context.Context, *envelope.Claims) (time.Time, error) {
			s.CloseClientConnections()
			<-s.closed
			return g.now.Add(time.Minute), nil
		}))
		equal(t, "closed during consumption", capture(result, 100).Body, "ok")
		s.want(t, 3, 3)
	})
}

func TestStrayBytesAreNeverTakenForTheNextAnswer(t *testing.T) {
	const answer = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
	g := newGate(t, bearerTarget(t, serveRaw(t, func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, answer+"real"+answer+"fake")
		_, _ = io.Copy(io.Discard, conn)
	})))
	for range 2 {
		equal(t, "body", g.run(get).Body, "real")
	}
}

func TestCloseDropsIdleConnectionsAndLetsWorkFinish(t *testing.T) {
	s := serve(t, ok)
	g := newGate(t, s.target(t))
	inProgress := must(g.execute(g.allow(get)))
	g.run(get)
	g.Close()
	<-s.closed
	equal(t, "body", capture(inProgress, 100).Body, "ok")
	<-s.closed
}

func TestAnUntrustedTargetIsSentNothing(t *testing.T) {
	s := serveTLS(t, ok)
	wrongName := s.target(t)
	wrongName.HTTP.URL = strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
	for _, target := range []executors.TargetConfig{bearerTarget(t, s.URL), wrongName} {
		g := newGate(t, target)
		_, err := g.execute(g.allow(post))
		wantFamily(t, err, executors.ErrNotSent)
		equal(t, "names the certificate", strings.Contains(err.Error(), "certificate"), true)
		equal(t, "consumptions", g.consumed.Load(), 0)
	}
	equal(t, "calls", len(s.received()), 0)
}

func TestAnEarlyAnswerToALargeBodyIsTheResult(t *testing.T) {
	g := newGate(t, bearerTarget(t, serveRaw(t, func(conn net.Conn, _ *http.Request) {
		_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		<-t.Context().Done()
	})))
	for range 2 {
		got := g.run(postOf(strings.Repeat("x", 10<<20)))
		equal(t, "result", fmt.Sprint(got.Status, got.Body, got.Incomplete), "413no")
	}
}

func TestATargetMayStreamBackWhileItReads(t *testing.T) {
	g := newGate(t, bearerTarget(t, serveRaw(t, func(conn net.Conn, r *http.Request) {
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", r.ContentLength)
		_, _ = io.Copy(conn, r.Body)
	})))
	body := strings.Repeat("0123456789", 1<<20)
	equal(t, "echo", must(g.execute(g.allow(postOf(body)))).Capture(len(body)).Body, envelope.PayloadOf([]byte(body)))
}

func TestWhatIsNoAnswerIsUnknownAndUnquoted(t *testing.T) {
	for name, response := range map[string]string{
		"silence":           "",
		"status line":       canary + "\r\n\r\n",
		"header line":       "HTTP/1.1 200 OK\r\n" + canary + "\r\n\r\n",
		"length":            "HTTP/1.1 200 OK\r\nContent-Length: " + canary + "\r\n\r\n",
		"transfer encoding": "HTTP/1.1 200 OK\r\nTransfer-Encoding: " + canary + "\r\n\r\n",
		"status":            "HTTP/1.1 000 OK\r\n\r\n",
		"huge header":       "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 1<<20) + "\r\n\r\n",
		"endless interim":   strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 20_000) + "HTTP/1.1 200 OK\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			g := replying(t, response)
			_, err := g.execute(g.allow(get))
			wantFamily(t, err, executors.ErrUnknown)
		})
	}
}

func TestEventsFlowAndCloseEndsARead(t *testing.T) {
	const event = "data: {\"n\":1}\n\n"
	overBoth(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}, func(t *testing.T, s *server, g *gate) {
		result := must(g.execute(g.allow(get)))
		first := make([]byte, len(event))
		must(io.ReadFull(result.HTTP().Body, first))
		equal(t, "event", string(first), event)
		go result.Close()
		if _, err := result.HTTP().Body.Read(first); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("a closed stream ended with %v", err)
		}
		<-s.closed
	})
}
