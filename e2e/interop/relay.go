package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"
)

// relayVariable turns a test binary into the relay. Its value says whether that has its own network.
const relayVariable = "CMP_ISSUER_MOCK_RELAY"

var errNoNamespace = errors.New("no network namespace")

func init() {
	if isolated, isRelay := os.LookupEnv(relayVariable); isRelay {
		if err := relay(isolated == "true"); err != nil {
			fmt.Fprintln(os.Stderr, "relay:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// relay runs the mock that its arguments give, and connects it to the listening socket that it
// inherited, which stays in the test's network. Its standard input gives the mock's address.
// When that closes, as it does if the test dies, both end.
func relay(isolated bool) error {
	if isolated {
		if err := raiseLoopback(); err != nil {
			return fmt.Errorf("%w: %w", errNoNamespace, err)
		}
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	mock := exec.CommandContext(ctx, os.Args[1], os.Args[2:]...)
	mock.Stdout, mock.Stderr = os.Stderr, os.Stderr
	go func() {
		defer stop()
		var address string
		if _, err := fmt.Scanln(&address); err == nil {
			go forward(ctx, listener, address)
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
	}()
	if err := mock.Run(); ctx.Err() == nil {
		return errors.Join(errors.New("the mock ended by itself"), err)
	}
	return nil
}

func forward(ctx context.Context, listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go splice(ctx, client, address)
	}
}

// splice ends both connections when either side ends its own.
func splice(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := (&net.Dialer{Timeout: time.Minute}).DialContext(ctx, "tcp", address)
	if err != nil {
		fmt.Fprintln(os.Stderr, "relay:", err)
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
