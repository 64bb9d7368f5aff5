package door

import (
	"crypto/rand"
	"net/http"
)

// TaskHeader names the task of a client that cannot put it in a proposal.
const TaskHeader = "Countersign-Task"

// Tasks gives each request its task. The doors of one instance share one value,
// so that a repeat joins its action through any of them.
type Tasks struct{ instance string }

// NewTasks returns the tasks of a new instance.
func NewTasks() Tasks { return Tasks{rand.Text()[:10]} }

// Of returns the task that the request names, or else the agent's one task on this instance.
func (t Tasks) Of(r *http.Request, agent string) string {
	if task := r.Header.Get(TaskHeader); task != "" {
		return task
	}
	return agent + "@" + t.instance
}
