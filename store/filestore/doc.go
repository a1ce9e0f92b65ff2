// Package filestore keeps sessions and memory in files that a person can read:
// a JSON Lines log for each session, and two Markdown files for each owner.
//
// Any number of processes on one machine may share a folder. What a call has
// acknowledged is on disk, and new files and folders are private to the user.
// Between calls a store holds no file open, so there is nothing to close.
package filestore
