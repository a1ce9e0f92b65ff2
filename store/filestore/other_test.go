//go:build !unix

package filestore_test

import "context"

func fullDiskChild(context.Context, string, []string) { panic("only Unix can limit a file's size") }
