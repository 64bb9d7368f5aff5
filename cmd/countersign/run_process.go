package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

func catchSignals() (caught <-chan os.Signal, stop func()) {
	passed := []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}
	signals := make(chan os.Signal, len(passed))
	for _, s := range passed {
		// Catching it would undo nohup for the program.
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals, func() { signal.Stop(signals) }
}

// supervise runs a program on this process's own streams, until it ends.
func supervise(argv, env []string, signals <-chan os.Signal) (exitCode, error) {
	program := exec.Command(argv[0], argv[1:]...)
	program.Env, program.Stdin, program.Stdout, program.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	if err := program.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound, fail(exitNotFound, codeError, "give the program and each argument as words of their own", "there is no program %q", argv[0])
	} else if err != nil {
		return exitNotExecutable, err
	}
	ended := make(chan error, 1)
	go func() { ended <- program.Wait() }()
	for {
		select {
		case s := <-signals:
			if !fromKeyboard(s) {
				_ = program.Process.Signal(s) // it may just have ended
			}
		case err := <-ended:
			if program.ProcessState == nil {
				return exitNotStarted, err
			}
			if status := program.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitCode(128 + int(status.Signal())), nil
			}
			return exitCode(program.ProcessState.ExitCode()), nil
		}
	}
}

// fromKeyboard reports whether the terminal has given the program this signal
// too. Many programs take a second Ctrl-C as an order to skip their cleaning up.
func fromKeyboard(s os.Signal) bool {
	if s != syscall.SIGINT && s != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}
