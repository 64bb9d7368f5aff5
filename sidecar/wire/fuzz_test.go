package wire_test

import (
	"bytes"
	"encoding/json/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/sidecar/wire"
)

// An agent's arguments reach the executor byte for byte, and the rest survives a round trip.
func FuzzProposal(f *testing.F) {
	f.Add([]byte(`{"task_id":"t","target":"a","arguments":{ "n" : 9007199254740993 },"reason":"\u00e9","run":"on_request"}`))
	f.Add([]byte(`{"Target":"a","target":"b"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var p, again wire.Proposal
		if strictjson.Unmarshal(body, &p, "") != nil {
			return
		}
		encoded, err := json.Marshal(p)
		if err == nil {
			err = strictjson.Unmarshal(encoded, &again, "")
		}
		if again.Arguments = p.Arguments; err != nil || !bytes.Contains(body, p.Arguments) || !reflect.DeepEqual(again, p) {
			t.Fatalf("%q is read as %+v: %v", body, p, err)
		}
	})
}

func FuzzParseProxyUser(f *testing.F) {
	const pasted = "s3cr3t-token"
	f.Add("task=~w6k,wait=10m,self=a")
	f.Add("task=a,task=" + pasted)
	f.Fuzz(func(t *testing.T, name string) {
		u, problem := wire.ParseProxyUser(name)
		if problem != nil && strings.Contains(problem.Detail, pasted) {
			t.Fatal(problem)
		}
		if again, problem := wire.ParseProxyUser(u.String()); problem != nil || again != u {
			t.Fatalf("%q is read as %+v, then as %+v: %v", name, u, again, problem)
		}
	})
}
