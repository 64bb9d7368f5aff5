package config

import (
	"cmp"
	"log/slog"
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
	defaultLimits = Limits{Payload: 10 << 20, JSONDepth: 128, Result: 1 << 20, OpenCards: 50}
	defaultTimes  = Times{
		Wait: 25 * time.Second, MaxWait: 5 * time.Minute, Decide: time.Hour, Run: 15 * time.Minute,
		Denial: time.Hour, Doubt: time.Hour, Idempotency: day, Keep: 30 * day, Drain: 30 * time.Second,
	}
)

func readLimits(v value) Limits {
	s := v.section()
	defer s.close()
	return Limits{
		Payload:   cmp.Or(s.key("payload").size(), defaultLimits.Payload),
		JSONDepth: cmp.Or(s.key("json_depth").count(), defaultLimits.JSONDepth),
		Result:    cmp.Or(s.key("result").size(), defaultLimits.Result),
		OpenCards: cmp.Or(s.key("open_cards").count(), defaultLimits.OpenCards),
	}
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
