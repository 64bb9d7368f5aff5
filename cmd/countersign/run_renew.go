package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// longestHead is more than the sidecar takes.
const longestHead = 128 << 10

// A renewal replaces the token that a program was started with by today's, in
// the headers of its requests. Every other byte passes as it came.
type renewal struct {
	first   string
	current func() string
}

// copy ends when either side fails. What it cannot frame, such as the TLS in a tunnel, it passes on unread.
func (r renewal) copy(to io.Writer, from io.Reader) {
	in := bufio.NewReader(from)
	for r.request(to, in) {
	}
	_, _ = io.Copy(to, in)
}

// request passes one on, and reports whether another may follow.
func (r renewal) request(to io.Writer, in *bufio.Reader) bool {
	if start, err := in.Peek(1); err != nil || start[0] < 'A' || start[0] > 'Z' {
		return false
	}
	head, whole := readHead(in)
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if whole = whole && err == nil; whole {
		head = r.renew(head)
	}
	if _, err := to.Write(head); err != nil || !whole {
		return false
	}
	if request.ContentLength < 0 {
		return copyChunks(to, in)
	}
	_, err = io.CopyN(to, in, request.ContentLength)
	return err == nil
}

// readHead reads up to and including an empty line.
func readHead(in *bufio.Reader) (head []byte, whole bool) {
	for start := 0; len(head) < longestHead; {
		part, err := in.ReadSlice('\n')
		switch head = append(head, part...); {
		case err == bufio.ErrBufferFull: //nolint:errorlint // returned as it is
		case err != nil:
			return head, false
		case len(bytes.TrimRight(head[start:], "\r\n")) == 0:
			return head, true
		default:
			start = len(head)
		}
	}
	return head, false
}

func copyChunks(to io.Writer, in *bufio.Reader) bool {
	for {
		line, errRead := in.ReadSlice('\n')
		digits, _, _ := strings.Cut(strings.TrimSpace(string(line)), ";")
		size, errSize := strconv.ParseUint(digits, 16, 62)
		if _, err := to.Write(line); err != nil || errRead != nil || errSize != nil {
			return false
		}
		if size == 0 {
			trailers, whole := readHead(in)
			_, err := to.Write(trailers)
			return whole && err == nil
		}
		if _, err := io.CopyN(to, in, int64(size)+int64(len("\r\n"))); err != nil {
			return false
		}
	}
}

func (r renewal) renew(head []byte) []byte {
	token := r.current()
	if token == r.first {
		return head
	}
	lines := strings.SplitAfter(string(head), "\n")
	for i, line := range lines[1:] {
		if name, encoded, basic := strings.Cut(line, ": Basic "); basic {
			if login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil && strings.Contains(string(login), r.first) {
				line = name + ": Basic " + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(login), r.first, token))) + "\r\n"
			}
		}
		lines[i+1] = strings.ReplaceAll(line, r.first, token)
	}
	return []byte(strings.Join(lines, ""))
}
