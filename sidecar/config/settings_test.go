package config_test

import (
	"testing"
	"time"

	"github.com/countersign-dev/countersign/sidecar/config"
)

func TestLimitsOnLoad(t *testing.T) {
	want, _ := config.Defaults()
	want.InProgress, want.PerTarget, want.Rate = 40, 10, config.Rate{Count: 600, Per: time.Minute}
	if got := load(t, minimal+"limits: {in_progress: 40, rate: 600/m}").Limits; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, rate := range []string{"100", "0/s", "1.5/s", "100/week"} {
		refused(t, minimal+"limits: {rate: "+rate+"}", `4: limits.rate: "`+rate+`" is not a rate; …`)
	}
}

func TestSlipsThatWouldPassForSettings(t *testing.T) {
	for added, want := range map[string]string{
		"rate: 5/s":                 `4: rate: unknown key; did you mean limits.rate? …`,
		"limits: {memory: 80}":      `4: limits.memory: 80 has no unit; …`,
		"limits: {memory: 2048}":    `4: limits.memory: 2048 has no unit; …`,
		"limits: {payload: 10}":     `4: limits.payload: 10 has no unit; …`,
		"limits: {per_target: 513}": `4: limits.per_target: 513 is more than limits.in_progress (512)…`,
		"admin: LocalHost:8470":     `4: admin: listen and admin are both on …`,
	} {
		refused(t, minimal+added, want)
	}
}

func TestPeekNeedsOnlyListenersAndIdentities(t *testing.T) {
	for added, sound := range map[string]bool{
		"timez: 1": true, "limits: {memory: 80}": true, "targets: {a: {htp: {}}}": true, "audit: 1": true, "public_url: '%'": true,
		"admn: 127.0.0.1:1": false, "admin: 1": false, "tsl: {}": false, "tls: {admin: {}}": false, "agents: {bot: {}}": false, "[": false,
	} {
		save(t, minimal+added)
		if contacts, err := config.Peek("c.yaml"); (err == nil) != sound || sound && contacts.People["dana"].IsZero() {
			t.Errorf("%s: Peek gives %v, %v", added, contacts, err)
		}
		if _, err := config.Check("c.yaml"); err == nil {
			t.Errorf("%s: Check finds no fault", added)
		}
	}
}
