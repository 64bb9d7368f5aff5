package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"time"
)

const (
	// stdinPatience is how long stdin may stay open before that is pointed out.
	stdinPatience = 2 * time.Second
	// largestStdin only keeps an endless pipe from filling memory. The sidecar has its own limit.
	largestStdin = 256 << 20
)

// readStdin returns all of a pipe or a file, since the approval covers it. A
// caller may have left it open by accident, so it says when it is waiting.
func readStdin(ctx context.Context, u *ui, stdin *os.File, wait time.Duration) ([]byte, error) {
	if info, err := stdin.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return nil, nil
	}
	notice := time.AfterFunc(stdinPatience, func() { u.note("waiting for stdin to end; give -n to send none") })
	defer notice.Stop()

	starting := ctx
	if wait > 0 {
		var cancel context.CancelFunc
		starting, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	input := bufio.NewReader(stdin)
	if _, err := interruptible(starting, func() ([]byte, error) { return input.Peek(1) }); err != nil && starting.Err() != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, misuse("give -n to send no stdin, or a longer --stdin-wait", "not run: stdin stayed open and silent for %s", wait)
	}
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(input, largestStdin+1)) })
	if len(data) > largestStdin {
		return nil, misuse("send less in one action", "not run: stdin is over %d MiB", largestStdin>>20)
	}
	return data, err
}
