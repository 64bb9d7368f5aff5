package load

import "github.com/countersign-dev/countersign/sidecar/wire"

// A Reason is the limit that a request met.
type Reason int

// The reasons.
const (
	InProgress Reason = iota
	PerTarget
	Waiting
	Streams
	Rate
	AgentMemory
	Memory
	SlowUpload
	Disk
)

const (
	again = "Send the same request again shortly"
	fewer = again + ", with fewer at once"
)

var reasons = [...]struct {
	name string
	code wire.Code
	next string
}{
	InProgress:  {"in_progress", wire.TooManyRequests, fewer + " (limits.in_progress)."},
	PerTarget:   {"per_target", wire.TooManyRequests, fewer + ": the target may be slow or hung (limits.per_target)."},
	Waiting:     {"waiting", wire.TooManyRequests, again + ", or ask without waiting (limits.waiting)."},
	Streams:     {"streams", wire.TooManyRequests, "Close those that you do not use, and connect again (limits.streams)."},
	Rate:        {"rate", wire.TooManyRequests, "Slow down, and send the same request again later (limits.rate)."},
	AgentMemory: {"agent_memory", wire.TooManyRequests, fewer + ", and read each answer to its end (limits.memory)."},
	Memory:      {"memory", wire.Overloaded, again + " (limits.memory)."},
	SlowUpload:  {"slow_upload", wire.Overloaded, again + ", without pausing in its body."},
	Disk:        {"disk", wire.DiskFull, "Tell the operator, who can free space (limits.disk_reserve)."},
}

func (r Reason) String() string { return reasons[r].name }

// refuse is called with the lock.
func (l *Limiter) refuse(why Reason, format string, args ...any) *wire.Problem {
	l.refusals[why]++
	return wire.Refuse(reasons[why].code, reasons[why].next, format+", so this request started nothing", args...)
}
