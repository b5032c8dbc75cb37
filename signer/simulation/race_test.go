//go:build race

package simulation

// The race detector makes a history ten times as slow, and a history has one thread.
const histories = 2_000
