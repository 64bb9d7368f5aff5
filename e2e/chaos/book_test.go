package chaos

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/envelope"
	"github.com/countersign-dev/countersign/sidecar/record"
)

// A book has what was asked for, what was said about it and what the target received.
type book struct {
	mu         sync.Mutex
	jobs       []*job
	objections []string

	// A loss is a fault after which the ledger may lack writes that it acknowledged.
	lossesBegun, lossesOver atomic.Int64
}

// A job is one thing that the agent wants done. Its number is in the path that the target sees.
type job struct {
	book   *book
	number int
	plan   plan
	// key is the idempotency key, or "".
	key string
	// lossesBefore were over when the job began, and lossesBy had begun when it last ran.
	lossesBefore, lossesBy int64

	mu              sync.Mutex
	proposals, runs int
	// unanswered counts the proposals that got neither an action nor a refusal, and unconfirmed those refused for want of the ledger.
	unanswered, unconfirmed int
	// approved has the digests for which every vote that is needed has been sent.
	approved []envelope.Digest
	// unmarked is the one digest of an asked action that came without may_have_run.
	unmarked envelope.Digest
	// followed is the action that the agent was told of. Others, whose answers were lost, get no votes.
	followed string
	// notRun and executed are ids, by what was said of them.
	notRun, executed []string
}

func (b *book) open(p plan, keyed bool) *job {
	b.mu.Lock()
	defer b.mu.Unlock()
	j := &job{book: b, number: len(b.jobs), plan: p, lossesBefore: b.lossesOver.Load()}
	if keyed {
		j.key = fmt.Sprint("key-", j.number)
	}
	b.jobs = append(b.jobs, j)
	return j
}

func (b *book) job(number int) *job { return b.all()[number] }

func (b *book) all() []*job {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.jobs
}

func (b *book) object(format string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objections = append(b.objections, fmt.Sprintf(format, args...))
}

func (b *book) objected() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.objections
}

// during counts a fault as a loss.
func (b *book) during(loss func()) {
	b.lossesBegun.Add(1)
	loss()
	b.lossesOver.Add(1)
}

// note changes the job, and judges it as it then stands.
func (j *job) note(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	if breach := j.breach(); breach != "" {
		j.book.object("job %d (%s, key %q) %s: %d runs, %d proposals, approved %v, said not run %v, said executed %v",
			j.number, j.plan.name, j.key, breach, j.runs, j.proposals, j.approved, j.notRun, j.executed)
	}
}

const ranTwice = "ran twice on one approval"

func (j *job) breach() string {
	switch asked := j.plan.asked(); {
	case j.runs < len(j.executed):
		return "was reported as executed, and did not run"
	case asked && j.runs > 0 && len(j.approved) == 0:
		return "ran unapproved"
	case asked && j.runs > len(j.approved):
		return ranTwice
	case asked && j.runs > 0 && len(j.notRun) > 0:
		return "was reported as not run, and ran"
	// Each proposal makes at most one automatic action.
	case !asked && j.runs > 0 && j.runs > j.proposals-len(j.notRun):
		return "ran more often than it was proposed and not refused"
	// Each loss can take the key away once.
	case !asked && j.key != "" && j.runs > 0 && int64(j.runs) > 1+j.lossesBy-j.lossesBefore:
		return "ran twice under one idempotency key"
	}
	return ""
}

func (j *job) ran() {
	j.note(func() { j.runs, j.lossesBy = j.runs+1, j.book.lossesBegun.Load() })
}

// A report is what an answer or a stored record says of one action.
type report struct {
	id         string
	state      record.State
	digest     envelope.Digest
	mayHaveRun bool
}

func (j *job) hear(r report) {
	j.note(func() {
		// The twin of an automatic action goes to people, and here they never approve it.
		twin := !j.plan.asked() && r.state == record.Pending
		if twin || r.state.Over() && !r.state.Consumed() && !r.mayHaveRun {
			j.notRun = with(j.notRun, r.id)
		}
		if r.state == record.Executed {
			j.executed = with(j.executed, r.id)
		}
		if j.plan.asked() && !r.mayHaveRun {
			if j.unmarked != "" && j.unmarked != r.digest {
				j.book.object("job %d was reissued without the mark may_have_run", j.number)
			}
			j.unmarked = r.digest
		}
	})
}

func with[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}
