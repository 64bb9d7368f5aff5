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
