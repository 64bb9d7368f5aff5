// This agent refunds a charge through Countersign.
//
//	go build -o agent ./examples/go && countersign run -- ./agent CHARGE CENTS
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/countersign-dev/countersign/sidecar/client"
	"github.com/countersign-dev/countersign/sidecar/record"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: agent CHARGE CENTS")
	}
	err := refund(context.Background(), os.Args[1], json.Number(os.Args[2]))
	if problem, refused := errors.AsType[*wire.Problem](err); refused {
		log.Fatalf("refused: %s. %s", problem.Detail, problem.Next)
	} else if err != nil {
		log.Fatal(err)
	}
}

func refund(ctx context.Context, charge string, cents json.Number) error {
	agent := client.NewAgent(cmp.Or(os.Getenv("COUNTERSIGN_URL"), "127.0.0.1:8470"), os.Getenv("COUNTERSIGN_TOKEN"))
	defer agent.Close()
	task := cmp.Or(os.Getenv("COUNTERSIGN_TASK"), "example")

	body, err := json.Marshal(struct {
		Charge string      `json:"charge"`
		Amount json.Number `json:"amount"`
	}{charge, cents})
	if err != nil {
		return err
	}
	arguments, err := json.Marshal(map[string]string{"method": "POST", "path": "/v1/refunds", "body": string(body)})
	if err != nil {
		return err
	}
	proposal := &wire.Proposal{TaskID: task, Target: "payments", Arguments: arguments, Reason: "The customer was charged twice."}
	// With a key, running this again after a crash finds the same action.
	action, err := agent.Propose(ctx, proposal, fmt.Sprintf("%s/refund/%s/%s", task, charge, cents), 0)
	for err == nil && !action.State.Over() {
		log.Printf("%s is %s. %s", action.ID, action.State, action.Next)
		action, err = agent.Read(ctx, action.ID, 25*time.Second)
	}
	if err != nil {
		return err
	}

	// Only "executed" has a result. After "unknown" it may have run, so nothing here proposes it again.
	if action.State != record.Executed {
		return fmt.Errorf("%s is %s. %s", action.ID, action.State, action.Next)
	}
	var result struct {
		Status int    `json:"status"`
		Body   string `json:"body"`
	}
	if err := json.Unmarshal(action.Result, &result); err != nil {
		return err
	}
	fmt.Print(result.Body)
	if result.Status >= 400 {
		return fmt.Errorf("the API answered %d", result.Status)
	}
	return nil
}
