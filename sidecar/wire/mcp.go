package wire

// The MCP door's own tools, which take the id of an action that is not over.
const (
	WaitTool     = "countersign_wait"
	WithdrawTool = "countersign_withdraw"
)
