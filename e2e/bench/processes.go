package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// These figures come from Linux's /proc.

func procFile(pid int, name string) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	must(err)
	return string(data)
}

func number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	must(err)
	return value
}

// cpuOf is in milliseconds.
func cpuOf(pid int) float64 {
	const user, system, millisecondsPerTick = 13, 14, 10
	fields := strings.Fields(procFile(pid, "stat"))
	return (number(fields[user]) + number(fields[system])) * millisecondsPerTick
}

func peakMiB(pid int) float64 {
	_, rest, _ := strings.Cut(procFile(pid, "status"), "VmHWM:")
	return number(strings.Fields(rest)[0]) / 1024
}

// cpu is milliseconds of CPU time, by who spent them.
type cpu struct {
	// signer is the controller or the floor.
	signer float64
	// bench is the test CA, and the watch that times a batch.
	bench float64
	// cluster is the API server, etcd and everything else.
	cluster float64
}

func cpuSoFar() cpu {
	spent := cpu{bench: cpuOf(os.Getpid())}
	lists, err := filepath.Glob("/proc/self/task/*/children")
	must(err)
	for _, list := range lists {
		children, _ := os.ReadFile(list) // The thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			pid := int(number(child))
			if command := procFile(pid, "cmdline"); strings.Contains(command, "cmp-issuer\x00controller") || strings.Contains(command, floorArgument) {
				spent.signer += cpuOf(pid)
			} else {
				spent.cluster += cpuOf(pid)
			}
		}
	}
	return spent
}

func (c cpu) total() float64 { return c.signer + c.bench + c.cluster }

// each is the time spent since before, for each of n certificates.
func (c cpu) each(before cpu, n int) cpu {
	return cpu{(c.signer - before.signer) / float64(n), (c.bench - before.bench) / float64(n), (c.cluster - before.cluster) / float64(n)}
}
