// Command sandbox is behind `make sandbox`, `make sandbox-down` and `make demo`. It also builds former releases.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == "build" {
		program, err := sandbox.BuildCommit(ctx, args[1])
		fmt.Println(program)
		return err
	}
	commands := map[string]func(context.Context) error{"up": up, "down": down, "serve": serve, "demo": demo}
	if len(args) != 1 || commands[args[0]] == nil {
		return errors.New("give one of up, down, demo or build COMMIT")
	}
	root, err := sandbox.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	return commands[args[0]](ctx)
}

// playground is a sandbox and a test CA, with the CA's Secrets in the default namespace.
type playground struct {
	*sandbox.Sandbox
	ca     *testca.CA
	server *testca.Server
}

func startPlayground(ctx context.Context, dir string) (p *playground, err error) {
	p = &playground{ca: testca.New(testca.Options{})}
	if p.server, err = p.ca.Serve("127.0.0.1:0", testca.HTTP); err != nil {
		return nil, err
	}
	if p.Sandbox, err = sandbox.Start(ctx, sandbox.Options{Dir: dir}); err != nil {
		p.server.Close()
		return nil, err
	}
	if _, err := p.Kubectl(ctx, sandbox.SampleSecrets(p.ca), "create", "-f", "-"); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (p *playground) issuer() string { return sandbox.SampleIssuer(p.server.URL(), p.ca.Recipient()) }

func (p *playground) stop() {
	p.Stop()
	p.server.Close()
}
