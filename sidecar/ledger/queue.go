package ledger

import "runtime"

// A group is closed once it has this many batches, or this many bytes.
const (
	maxGroup      = 256
	maxGroupBytes = 4 << 20
)

// A commit is a batch on its way to a ledger's only writer.
type commit struct {
	batch   *Batch
	refusal error
	done    chan error
}

// submit hands b to the writer that reads queue, and waits until it answers or has finished.
func submit(queue chan<- *commit, finished <-chan struct{}, b *Batch) error {
	c := &commit{batch: b, done: make(chan error, 1)}
	select {
	case queue <- c:
	case <-finished:
		return errClosed
	}
	select {
	case err := <-c.done:
		return err
	case <-finished:
	}
	select {
	case err := <-c.done:
		return err
	default:
		return errClosed
	}
}

// gather refills commits with first and the batches that wait behind it. A
// sync or a round trip costs far more CPU than a batch, so it lets runnable
// callers go first for as long as they add to the group. With nothing else to
// run, that takes no time.
func gather(queue <-chan *commit, first *commit, commits []*commit) []*commit {
	commits = append(commits[:0], first)
	size := first.batch.size()
	for len(commits) < maxGroup && size < maxGroupBytes {
		if len(queue) == 0 {
			if runtime.Gosched(); len(queue) == 0 {
				break
			}
		}
		next := <-queue
		commits, size = append(commits, next), size+next.batch.size()
	}
	return commits
}

// size is the length of the values that the batch carries.
func (b *Batch) size() int {
	size := 0
	for _, p := range b.puts {
		size += len(p.value)
	}
	for _, value := range b.appends {
		size += len(value)
	}
	return size
}
