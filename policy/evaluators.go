package policy

import (
	"runtime"
	"sync/atomic"
)

// OPA's evaluator needs a very deep stack. On each caller's own goroutine that
// stack would be out of the processor's cache, and would stay with a caller that
// then waits for people. So evaluations share a few goroutines.
var (
	evaluations    = make(chan evaluation)
	idleEvaluators atomic.Int32
	// One more than can run at once covers an evaluator that has just finished.
	mostIdle = int32(runtime.GOMAXPROCS(0) + 1)
)

type evaluation struct {
	work func()
	done chan struct{}
}

// onEvaluator returns when work has run. It never queues, so a slow evaluation holds up no other.
func onEvaluator(work func()) {
	e := evaluation{work, make(chan struct{})}
	select {
	case evaluations <- e:
	default:
		go keepEvaluating(e)
	}
	<-e.done
}

func keepEvaluating(e evaluation) {
	for {
		e.work()
		close(e.done)
		if idleEvaluators.Add(1) > mostIdle {
			idleEvaluators.Add(-1)
			return
		}
		e = <-evaluations
		idleEvaluators.Add(-1)
	}
}
