package door

import (
	"cmp"
	"crypto/rand"
	"net/http"
)

// TaskHeader names the task of a client that cannot put it in a proposal.
const TaskHeader = "Countersign-Task"

// instanceTask can serve every agent, since repeats join only within one.
var instanceTask = "instance-" + rand.Text()[:10]

// Task returns the task that a request names, or else that of its connection,
// which may be "", or else this instance's.
func Task(r *http.Request, ofConnection string) string {
	return cmp.Or(r.Header.Get(TaskHeader), ofConnection, instanceTask)
}
