// Package project holds the tests that concern the repository as a whole.
package project
