package sandbox

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

var handedOut sync.Map

// freeAddress picks a port below the kernel's ephemeral range, where no outgoing connection can
// take it before its process listens or while that process restarts.
func freeAddress() string {
	const first, count = 10000, 22000
	var address string
	for range 100 {
		address = net.JoinHostPort(loopback, strconv.Itoa(first+rand.IntN(count)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			_ = listener.Close()
			break
		}
	}
	return address // if none could be had, the process that tries it reports why
}

// localhostURL names the host, because the webhooks' certificates hold only DNS names.
func localhostURL(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return "https://" + net.JoinHostPort("localhost", port)
}
