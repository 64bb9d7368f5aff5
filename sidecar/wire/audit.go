package wire

// A SealedPage is a stretch of an export. docs/audit.md describes its lines.
type SealedPage struct {
	// Lines are JSON Lines, or "". They end with a checkpoint unless More is set. As a string they keep their exact bytes.
	Lines string `json:"lines"`
	// From and After ask for what follows, now or later.
	From  string `json:"from"`
	After string `json:"after"`
	// More is set if more is sealed already. Otherwise End is the export's signed end, unless it is empty.
	More bool   `json:"more"`
	End  string `json:"end,omitempty"`
	// Unsealed is set if claims wait to be sealed.
	Unsealed bool `json:"unsealed"`
	// Checkpoint is the ledger's latest.
	Checkpoint string `json:"checkpoint,omitempty"`
}

// A SealedQuery asks for a [SealedPage].
type SealedQuery struct {
	// Deployment is "" for the instance's own.
	Deployment  string
	From, After string
	Payloads    bool
}
