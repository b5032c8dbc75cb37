package admission

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func TestWebhookIsReadyOnlyOnceItsCAIsInjected(t *testing.T) {
	const configuration, injection = "validatingwebhookconfiguration/cmp-issuer-webhook", "cert-manager.io/inject-ca-from-secret"
	own := issuer{namespace: newNamespace(t)}
	kubectl(t, "annotate", configuration, injection+"-").admitted()
	// The running replica makes a new CA, which now reaches only the mutating configuration.
	kubectl(t, "delete", "secret", "cmp-issuer-webhook-ca", "--namespace", sandbox.Namespace).admitted()

	second, ready := box.Webhook.NewReplica(), make(chan error, 1)
	defer second.Kill()
	go func() { ready <- second.Start(t.Context()) }()
	eventually(t, func() error {
		if log, _ := os.ReadFile(second.LogPath()); !strings.Contains(string(log), "validate.issuers.cmp-issuer.io does not carry the CA") {
			return errors.New("the second replica has not said what it waits for")
		}
		return nil
	})
	if len(ready) > 0 {
		t.Error("the replica did not wait for cainjector")
	}

	kubectl(t, "annotate", configuration, injection+"="+sandbox.Namespace+"/cmp-issuer-webhook-ca").admitted()
	must(t, <-ready)
	eventually(t, func() error { return apply(t, own.String()).check(true) })
}
