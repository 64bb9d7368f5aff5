package testtools

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// FreeAddress returns a loopback address for a server that the test starts, and
// may restart. Its port is below those that the kernel hands out, and a UDP
// socket on it warns other tests off, in any process.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const lowest, highest = 10000, 30000
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", lowest+rand.IntN(highest-lowest))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if probe, err := net.Listen("tcp", address); err == nil && probe.Close() == nil {
			return address
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}
