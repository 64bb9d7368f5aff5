package main

import (
	"fmt"

	"github.com/oklog/ulid/v2"
)

// Validate catches a slip in copying, for which "no record" would mislead.
func (a idArg) Validate() error {
	if a.ID == "" || len(a.ID) == ulid.EncodedSize {
		return nil
	}
	problem := "incomplete"
	if len(a.ID) > ulid.EncodedSize {
		problem = "too long"
	}
	return fmt.Errorf("the id %.40q is %s: an id has %d characters", a.ID, problem, ulid.EncodedSize)
}
