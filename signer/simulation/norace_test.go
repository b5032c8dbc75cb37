//go:build !race

package simulation

const histories = 50_000
