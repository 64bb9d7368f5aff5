package executors_test

import (
	"errors"
	"testing"

	"github.com/countersign-dev/countersign/executors"
)

func TestConnectToDecidesWhetherPlaintextIsSafe(t *testing.T) {
	t.Setenv("CONNECT_KEY", canary)
	for _, c := range []struct{ url, connectTo, faulty string }{
		{"http://api.example.com", "127.0.0.1:8472", ""},
		{"https://api.example.com", "[::1]:443", ""},
		{"http://localhost", "192.0.2.1:80", "http.url"},
		{"https://api.example.com", "192.0.2.1", "http.connect_to"},
		{"https://api.example.com", "192.0.2.1:443/v1", "http.connect_to"},
	} {
		err := executors.CheckTarget(executors.TargetConfig{HTTP: &config{URL: c.url, ConnectTo: c.connectTo, Auth: auth{Bearer: ref("env:CONNECT_KEY")}}})
		var faulty string
		if fault, ok := errors.AsType[*executors.ConfigError](err); ok {
			faulty = fault.Field
		}
		equal(t, "the fault of "+c.url+" at "+c.connectTo, faulty, c.faulty)
	}
}
