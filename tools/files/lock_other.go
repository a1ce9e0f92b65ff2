//go:build !unix

package files

import (
	"context"
	"os"
)

// lockFolder does nothing: Windows cannot lock a folder.
func lockFolder(context.Context, *os.Root) (release func(), _ error) { return func() {}, nil }
