package door

// SmallRequest is room for everything in a request but its payload.
const SmallRequest = 256 << 10

// LargestAction allows for a payload that doubles when it is written as a JSON string.
func LargestAction(payload int) int { return 2*payload + SmallRequest }
