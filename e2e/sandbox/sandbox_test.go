package sandbox_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func TestSandbox(t *testing.T) {
	s, err := sandbox.Start(t.Context(), sandbox.Options{
		Values:         sandbox.Values{"certManager": sandbox.Values{"approve": false}},
		ControllerArgs: []string{"--leader-elect=false"},
	})
	check(t, err)
	defer s.Stop()

	t.Run("approval depends on the chart's grant", func(t *testing.T) {
		_, err := s.Kubectl(t.Context(), sandbox.SampleCertificate("web"), "apply", "-f", "-")
		check(t, err)
		awaitRefusedApproval(t, s)

		controller, webhook := s.Controller.PID(), s.Webhook.PID()
		check(t, s.Upgrade(t.Context(), nil))
		if s.Controller.PID() != controller || s.Webhook.PID() != webhook {
			t.Error("an upgrade that changed only RBAC restarted a process")
		}
		s.CertManager.StopControllers()
		check(t, s.CertManager.StartControllers(t.Context()))
		_, err = s.Kubectl(t.Context(), "", "wait", "--for=condition=Approved", "--timeout=2m", "certificaterequest/web-1")
		check(t, err)
	})

	t.Run("an upgrade restarts what it changes", func(t *testing.T) {
		controller, webhook := s.Controller.PID(), s.Webhook.PID()
		check(t, s.Upgrade(t.Context(), sandbox.Values{"controller": sandbox.Values{"workers": 3}}))
		if s.Controller.PID() == controller || !s.Controller.Running() || s.Webhook.PID() != webhook {
			t.Errorf("controller %d to %d and webhook %d to %d, want only a new controller", controller, s.Controller.PID(), webhook, s.Webhook.PID())
		}
	})

	t.Run("a proxy sees a replica's requests", func(t *testing.T) {
		var seen atomic.Int32
		proxy, err := s.NewProxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				seen.Add(1)
				next.ServeHTTP(w, r)
			})
		})
		check(t, err)
		replica := s.Controller.NewReplica()
		check(t, replica.Start(t.Context(), sandbox.Through(proxy)))
		replica.Kill()
		if seen.Load() == 0 || replica.Running() {
			t.Errorf("the proxy saw %d requests, and running after Kill is %t", seen.Load(), replica.Running())
		}
	})

	t.Run("a failed start shows the log", func(t *testing.T) {
		err := s.Controller.NewReplica().Start(t.Context(), sandbox.WithArgs("--no-such-flag"))
		if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
			t.Errorf("got %v, want the process's own complaint", err)
		}
	})

	t.Run("a replica runs another program, whose data races are found", func(t *testing.T) {
		check(t, s.DataRaces())
		racy := filepath.Join(t.TempDir(), "racy")
		check(t, os.WriteFile(racy, []byte("#!/bin/sh\necho 'WARNING: DATA RACE'\necho 'Write at 0x1'\n"), 0o700))
		if err := s.Controller.NewReplica().Start(t.Context(), sandbox.WithProgram(racy)); err == nil {
			t.Error("a program that ends at once became ready")
		}
		if err := s.DataRaces(); err == nil || !strings.Contains(err.Error(), "Write at 0x1") {
			t.Errorf("got %v, want the race detector's report", err)
		}
	})

	pid := s.Webhook.PID()
	s.Stop()
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the webhook outlived the sandbox: %v", err)
	}
}

func TestAnotherProgramStandsInForCMPIssuer(t *testing.T) {
	t.Setenv("CMP_ISSUER_PROGRAM", "hack/tools.sh")
	root, err := sandbox.Root()
	check(t, err)
	if got, err := sandbox.Program("cmp-issuer"); got != filepath.Join(root, "hack", "tools.sh") {
		t.Errorf("got %q, %v", got, err)
	}
	t.Setenv("CMP_ISSUER_PROGRAM", "bin/absent")
	if got, err := sandbox.Program("cmp-issuer"); err == nil {
		t.Errorf("got %q in place of a program that is missing", got)
	}
}

func awaitRefusedApproval(t *testing.T, s *sandbox.Sandbox) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		log, err := os.ReadFile(filepath.Join(s.LogDir(), "cert-manager.log"))
		check(t, err)
		if strings.Contains(string(log), "does not have permissions to set approved/denied conditions") {
			return
		}
	}
	t.Fatal("cert-manager's webhook never refused the approval")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
