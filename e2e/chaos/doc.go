// Package chaos runs three sidecars on a real Redis through faults, and judges
// them by what their target received.
//   - No approval runs twice, and nothing runs unapproved.
//   - What was reported as not run did not run, and what was reported as executed did.
//   - Every action that the ledger still holds ends, without being asked about.
//
// The seed fixes the mix of actions and the order of faults, but not how the processes interleave.
package chaos
