package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http/httputil"
)

// downloadSize is that of the answer in the row for downloads.
const downloadSize = 64 << 20

// skipDownload reads a body that must have downloadSize bytes.
func skipDownload(r *bufio.Reader, length int) (err error) {
	if length == chunked {
		var n int64
		// io.Discard would read in small pieces.
		n, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, httputil.NewChunkedReader(r), make([]byte, r.Size()))
		if length = int(n); err == nil {
			_, err = r.Discard(len("\r\n"))
		}
	} else {
		_, err = r.Discard(length)
	}
	if err == nil && length != downloadSize {
		err = fmt.Errorf("the download has %d bytes, not %d", length, downloadSize)
	}
	return err
}
