package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
)

// The load and the target share their cores with what is measured, so they
// speak only as much HTTP as they must.

func post(path, token, body string) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nAccept: application/json, text/event-stream\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		path, token, len(body), body)
}

// chunked is the length of a message that states none.
const chunked = -1

// readHead reads up to a message's body, and reports whether the message began with start.
func readHead(r *bufio.Reader, start string) (began bool, length int, err error) {
	line, err := r.ReadSlice('\n')
	began, length = bytes.HasPrefix(line, []byte(start)), chunked
	for err == nil && len(line) > len("\r\n") {
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("content-length")) {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil {
				break
			}
		}
		line, err = r.ReadSlice('\n')
	}
	return began, length, err
}
