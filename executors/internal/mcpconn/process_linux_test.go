package mcpconn

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAServerDiesWithAKilledSidecar(t *testing.T) {
	const variable = "SERVER_HOLDS_FIFO"
	if fifo := os.Getenv(variable); fifo != "" {
		s, err := Spawn(Command{Argv: []string{"sh", "-c", `exec 3>"$0"; echo up >&3; exec sleep 600`, fifo}, Log: slog.Default()}, 1<<10, func() {})
		if err != nil {
			t.Fatal(err)
		}
		<-s.ended()
		return
	}
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	sidecar := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	sidecar.Env = append(os.Environ(), variable+"="+fifo)
	if err := sidecar.Start(); err != nil {
		t.Fatal(err)
	}
	held, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	server := bufio.NewReader(held)
	if line, _ := server.ReadString('\n'); line != "up\n" {
		t.Errorf("the server said %q", line)
	}
	_ = sidecar.Process.Kill()
	_ = sidecar.Wait()
	// The server ignores its input, so only its death closes the other end.
	if _, err := server.ReadByte(); err != io.EOF {
		t.Errorf("reading from the server: %v", err)
	}
}
