package demo

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-dev/countersign/internal/demo/payments"
	"github.com/countersign-dev/countersign/internal/scaffold"
	"github.com/countersign-dev/countersign/internal/secretref"
	"github.com/countersign-dev/countersign/sidecar"
	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/config"
)

const (
	agentName  = "support-bot"
	personName = "dana"
	freePort   = "127.0.0.1:0"
)

// A stage is a sidecar as "countersign init" sets it up, and the API behind it.
type stage struct {
	agent      *client.Agent
	person     *client.Person
	invite     func(person, action string) string
	agentToken string
	apiURL     string
	apiKey     string

	mu     sync.Mutex
	apiLog []payments.Request
}

// onStage calls play while the servers run, and leaves nothing behind.
func onStage(play func(*stage) error) (err error) {
	dir, err := os.MkdirTemp("", "countersign-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	api, err := net.Listen("tcp", freePort)
	if err != nil {
		return err
	}
	defer api.Close()

	conf, key, err := setUp(dir, api.Addr().String())
	if err != nil {
		return err
	}
	car, err := sidecar.New(conf, "demo", slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	agents, admin := car.Addresses()
	s := &stage{agentToken: conf.Agents[agentName].Token.Reveal(), apiURL: "http://" + api.Addr().String(), apiKey: key, invite: car.Invite}
	s.agent = client.NewAgent(agents.String(), s.agentToken)
	s.person = client.NewPerson(admin.String(), conf.People[personName].Token.Reveal())

	running, stop := context.WithCancel(context.Background())
	var servers errgroup.Group
	servers.Go(func() error { return payments.Serve(running, api, key, s.note) })
	servers.Go(func() error { return car.Run(running) })
	err = play(s)
	// The sidecar would wait for connections that were opened and never used.
	s.agent.Close()
	s.person.Close()
	stop()
	return errors.Join(err, servers.Wait())
}

func setUp(dir, api string) (_ *config.Config, apiKey string, err error) {
	options := scaffold.Options{Name: "demo", Agent: agentName, Person: personName, Listen: freePort, Admin: freePort, Payments: api}
	if err := scaffold.Write(dir, options); err != nil {
		return nil, "", err
	}
	key, err := secretref.Parse("file:"+scaffold.PaymentsKeyFile, dir)
	if err != nil {
		return nil, "", err
	}
	if apiKey, err = key.Read(); err != nil {
		return nil, "", err
	}
	conf, err := config.Load(filepath.Join(dir, scaffold.ConfigFile))
	return conf, apiKey, err
}

func (s *stage) note(r payments.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apiLog = append(s.apiLog, r)
}

// received returns the API's own log.
func (s *stage) received() []payments.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.apiLog)
}
