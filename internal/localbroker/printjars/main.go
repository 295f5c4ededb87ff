// Printjars prints the folder that holds the default broker's jars, fetching
// them first if need be, so that a script can compile Java against them.
package main

import (
	"context"
	"fmt"
	"os"

	"tarry/internal/localbroker"
)

func main() {
	dir, err := localbroker.Jars(context.Background(), localbroker.DefaultVersion, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
