package record

import "github.com/countersign-dev/countersign/envelope"

// BeginStream notes that the target answered, with a body that is still to come.
// Unless the body's end is noted first, a read-back starts at checkAt.
func (r *Record) BeginStream(now, checkAt envelope.Timestamp, summary string) error {
	r.claim(Claim{OutcomeClaim, now, string(Executed), "", summary}, Evidence{})
	r.Streaming = true
	return r.conclude(checkAt, Executed, Cause{})
}

// EndStream notes how much of the body came. flaw says why that is not all of it, or is "".
func (r *Record) EndStream(now envelope.Timestamp, body envelope.Payload, flaw string) {
	result := "complete"
	if flaw != "" {
		result = "incomplete"
	}
	r.claim(Claim{BodyClaim, now, result, "", flaw}, Evidence{Body: &body})
	r.Streaming = false
}
