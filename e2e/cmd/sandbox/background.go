package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

const (
	dir = ".sandbox"
	// The serving process locks this file while it lives, so a stale ID is never signaled.
	pidFile = dir + "/pid"
	logFile = dir + "/sandbox.log"
	// Written last, so it also marks the sandbox as ready.
	issuerFile = dir + "/issuer.yaml"
)

const welcome = `The sandbox is ready, with the test CA's Secrets in the default namespace. Try:

  export KUBECONFIG=$PWD/.sandbox/kubeconfig PATH=$PWD/bin:$PWD/.tools/bin:$PWD/.tools/conda/bin:$PATH
  kubectl apply -f .sandbox/issuer.yaml -f .sandbox/certificate.yaml
  kubectl wait --for=condition=Ready certificate/web
  kubectl get cmpissuers,certificates,cmptransactions

Logs are in .sandbox/logs. To stop it and delete its data: make sandbox-down
`

// up runs serve in the background, and returns when it is ready.
func up(ctx context.Context) error {
	if pid, err := servingProcess(); err != nil {
		return err
	} else if pid != 0 {
		fmt.Print("It is running already. ", welcome)
		return nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()

	fmt.Println("Starting Kubernetes, cert-manager, cmp-issuer and the test CA")
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self, "serve")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), cmd.Process.Signal(syscall.SIGTERM))
		case err := <-exited:
			output, _ := os.ReadFile(logFile)
			return errors.Join(fmt.Errorf("did not start:\n%s", output), err)
		case <-time.After(100 * time.Millisecond):
			if _, err := os.Stat(issuerFile); err == nil {
				fmt.Print(welcome)
				return nil
			}
		}
	}
}

// serve is the background process that up starts.
func serve(ctx context.Context) error {
	lock, err := os.OpenFile(pidFile, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox is running here, which `make sandbox-down` stops: %w", err)
	}
	if err := os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		return err
	}

	p, err := startPlayground(ctx, dir)
	if err != nil {
		return err
	}
	defer p.stop()
	if err := errors.Join(
		os.WriteFile(dir+"/ca.crt", p.ca.RootsPEM(), 0o600),
		os.WriteFile(dir+"/certificate.yaml", []byte(sandbox.SampleCertificate("web")), 0o600),
		os.WriteFile(issuerFile, []byte(p.issuer()), 0o600),
	); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func down(ctx context.Context) error {
	for ctx.Err() == nil {
		pid, err := servingProcess()
		if err != nil {
			return err
		}
		if pid == 0 {
			fmt.Println("The sandbox is down.")
			return os.RemoveAll(dir)
		}
		if err := syscall.Kill(pid, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return ctx.Err()
}

// servingProcess returns the ID of the process that holds the lock, or 0.
func servingProcess() (pid int, err error) {
	lock, err := os.Open(pidFile)
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		return 0, err
	}
	_, err = fmt.Fscan(lock, &pid)
	return pid, err
}
