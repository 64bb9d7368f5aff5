package main

import "testing"

func TestPauseAndResume(t *testing.T) {
	s := sampleSite(t)
	s.serve()
	id := s.hold(largeRefund).ID
	contains(t, s.run(exitRefused, "pause", "--agent", "").stderr, "--all")
	contains(t, s.run(exitRefused, "pause", "--target", "paymnets").stderr, `did you mean "payments"`)
	contains(t, s.run(exitOK, "pause", "--target", "payments", "--reason", "a drill").stdout, "target payments, by dana", "a drill")
	contains(t, s.run(exitRefused, "propose", "payments", "GET", "/v1/balance").stderr, "dana has paused target payments: a drill")
	contains(t, s.run(exitOK, "approve", id).stdout, "dana has paused")

	contains(t, s.run(exitRefused, "resume", "--all").stderr, "there is no pause of everything")
	contains(t, s.run(exitOK, "resume", "--target", "payments").stdout, "Resumed target payments.", "Nothing is paused")
	s.run(exitOK, "wait", id)
	s.received(largeRefund)

	s.write("half.yaml", "admn: 1\n")
	contains(t, s.run(exitError, "pause", "--all", "--config", "half.yaml").stderr, "nothing changed", "admn", "--token-file")
}

func TestATypoInTheConfigDoesNotStopAPause(t *testing.T) {
	s := sampleSite(t).serve().edit("countersign.yaml", "targets:", "timez: 1\ntargets:")
	s.sidecar.await(s.sidecar.stderr, "the last good one stays")
	s.run(exitOK, "pause", "--all", "--reason", "a drill")
	contains(t, s.run(exitOK, "list").stderr, "timez")
	contains(t, s.run(exitRefused, "propose", "payments", "GET", "/v1/balance").stderr, "paused")
	s.received()
}
