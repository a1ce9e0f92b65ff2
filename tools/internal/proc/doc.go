// Package proc ends a process together with all that it starts: launchers such
// as npx leave the real program a grandchild, and daemons leave their group.
package proc
