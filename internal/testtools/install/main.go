// Command install gets the programs and npm packages that tests need.
package main

import (
	"fmt"
	"os"

	"github.com/countersign-dev/countersign/internal/testtools"
)

func main() {
	// The tests that go without decide whether that is a failure.
	if err := testtools.Install(); err != nil {
		fmt.Fprintf(os.Stderr, "Some tests cannot run:\n%v\n", err)
	}
}
