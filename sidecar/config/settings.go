package config

import (
	"cmp"
	"log/slog"
	"strconv"
	"strings"
	"time"
)

// Limits bound what an agent can make the sidecar hold.
type Limits struct {
	// Payload is the most bytes that an action may send.
	Payload int
	// JSONDepth is the deepest nesting of a JSON payload.
	JSONDepth int
	// Result is the most bytes of a result that are stored.
	Result int
	// OpenCards is the most actions of one agent that may wait for people.
	OpenCards int
	// InProgress is the most requests of one agent that are being read, run or answered; PerTarget, those to one target.
	InProgress, PerTarget int
	// Waiting is the most calls of one agent that wait; Streams, its tunnels and MCP streams.
	Waiting, Streams int
	// Memory is the most bytes of large bodies and results that all agents together have under way.
	Memory int
	// Rate bounds each agent's proposals.
	Rate Rate
	// DiskReserve is the free space below which no new action is taken, or 0 for one that suits the disk.
	DiskReserve int
}

// A Rate is a count in a period. The zero Rate is no limit.
type Rate struct {
	Count int
	Per   time.Duration
}

// Times are the lifecycle's durations.
type Times struct {
	// Wait is how long a call waits for people when the caller does not say.
	Wait time.Duration
	// MaxWait is the longest wait that a caller may ask for.
	MaxWait time.Duration
	// Decide is how long people have when policy does not say.
	Decide time.Duration
	// Run is an envelope's life.
	Run time.Duration
	// Denial is the cool-down after a person's denial.
	Denial time.Duration
	// Doubt is how long the twin of a write with an unknown outcome goes to a person.
	Doubt time.Duration
	// Idempotency is how long an idempotency key returns its stored action.
	Idempotency time.Duration
	// Keep is how long a finished action, its payload and its result stay readable.
	Keep time.Duration
	// Drain is how long a shutdown waits for running actions.
	Drain time.Duration
}

// Log says how the sidecar logs.
type Log struct {
	Level slog.Level
	JSON  bool
}

// Defaults returns the limits and times of a file that sets none.
func Defaults() (Limits, Times) { return defaultLimits, defaultTimes }

var (
	defaultLimits = Limits{
		Payload: 10 << 20, JSONDepth: 128, Result: 1 << 20, OpenCards: 50,
		InProgress: 512, PerTarget: 128, Waiting: 2500, Streams: 512, Memory: 80 << 20,
	}
	defaultTimes = Times{
		Wait: 25 * time.Second, MaxWait: 5 * time.Minute, Decide: time.Hour, Run: 15 * time.Minute,
		Denial: time.Hour, Doubt: time.Hour, Idempotency: day, Keep: 30 * day, Drain: 30 * time.Second,
	}
)

func readLimits(v value) Limits {
	s := v.section()
	defer s.close()
	inProgress := cmp.Or(s.key("in_progress").count(), defaultLimits.InProgress)
	limits := Limits{
		Payload:   cmp.Or(s.key("payload").size(1<<10), defaultLimits.Payload),
		JSONDepth: cmp.Or(s.key("json_depth").count(), defaultLimits.JSONDepth),
		Result:    cmp.Or(s.key("result").size(1<<10), defaultLimits.Result),
		OpenCards: cmp.Or(s.key("open_cards").count(), defaultLimits.OpenCards),

		InProgress: inProgress,
		// One hung target must leave room for the others.
		PerTarget:   cmp.Or(s.key("per_target").count(), max(1, inProgress/4)),
		Waiting:     cmp.Or(s.key("waiting").count(), defaultLimits.Waiting),
		Streams:     cmp.Or(s.key("streams").count(), defaultLimits.Streams),
		Memory:      cmp.Or(s.key("memory").size(1<<20), defaultLimits.Memory),
		Rate:        s.key("rate").rate(),
		DiskReserve: s.key("disk_reserve").size(1 << 20),
	}
	if limits.PerTarget > inProgress && !s.key("in_progress").faulty() {
		s.key("per_target").fault("%d is more than limits.in_progress (%d), which includes it; lower the first or raise the second", limits.PerTarget, inProgress)
	}
	return limits
}

var periods = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}

func (v value) rate() Rate {
	text := v.text()
	digits, unit, _ := strings.Cut(text, "/")
	count, err := strconv.Atoi(strings.TrimSpace(digits))
	r := Rate{count, periods[strings.TrimSpace(unit)]}
	if text != "" && (err != nil || r.Count <= 0 || r.Per == 0) {
		v.fault("%q is not a rate; write a count per s, m, h or d, such as 100/s, or remove the key for no limit", text)
	}
	return r
}

func readTimes(v value) Times {
	s := v.section()
	defer s.close()
	t := defaultTimes
	type setting struct {
		value
		length time.Duration
	}
	read := func(key string, into *time.Duration) setting {
		v := s.key(key)
		*into = cmp.Or(v.duration(), *into)
		return setting{v, *into}
	}
	atMost := func(short, long setting) {
		if short.length > long.length && !short.faulty() && !long.faulty() {
			written(short.value, long.value).fault("%s (%s) is longer than %s (%s); shorten the first or lengthen the second",
				short.path, short.length, long.path, long.length)
		}
	}
	read("decide", &t.Decide)
	read("run", &t.Run)
	read("drain", &t.Drain)
	atMost(read("wait", &t.Wait), read("max_wait", &t.MaxWait))
	// These three rules answer from the finished action's record.
	keep := read("keep", &t.Keep)
	atMost(read("idempotency", &t.Idempotency), keep)
	atMost(read("denial", &t.Denial), keep)
	atMost(read("doubt", &t.Doubt), keep)
	return t
}

var levels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

func readLog(v value) Log {
	s := v.section()
	defer s.close()
	return Log{
		Level: levels[cmp.Or(s.key("level").oneOf("debug", "info", "warn", "error"), "info")],
		JSON:  s.key("format").oneOf("text", "json") == "json",
	}
}
