package revoke

import (
	"fmt"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Advice is what to do next. Its commands hold only names that the API server has validated.
type Advice struct {
	// Warnings are about what the revocation does not cover.
	Warnings []string `json:"warnings,omitempty"`
	Text     string   `json:"text,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

// EndsTheUse reports whether a reason says that no certificate should follow.
func EndsTheUse(reason v1alpha1.RevocationReason) bool {
	return reason == v1alpha1.ReasonCessationOfOperation || reason == v1alpha1.ReasonPrivilegeWithdrawn
}

func (v *Revoker) command(target string, flags ...string) string {
	command := fmt.Sprintf("kubectl cmp revoke -n %s %s --reason %s", v.Cluster.Namespace, target, v.Reason)
	if v.AsIssuer {
		flags = append(flags, "--use-issuer-credentials")
	}
	return strings.Join(append([]string{command}, flags...), " ")
}

func (v *Revoker) advise(r *Revocation) *Advice {
	switch {
	case !r.Result.Done():
		return v.adviseOnUnfinished(r)
	case r.Result == Expired && r.ReplacedBy == "":
		return nil
	}
	advice := v.adviseOnWorkload(r)
	if r.direct != nil && r.known.Recorded {
		advice.Warnings = append(advice.Warnings, "The inventory does not know of this revocation until you run this again without --url, as someone who may create CMPRevocations.")
	}
	if r.Reason == v1alpha1.ReasonKeyCompromise {
		advice.Warnings = append(advice.Warnings, "Whoever had the key could also renew it by KUR, so ask your CA for other certificates with this subject.")
		if c := r.certificate; c != nil && c.Spec.PrivateKey != nil && c.Spec.PrivateKey.RotationPolicy == cmapi.RotationPolicyNever {
			advice.Warnings = append(advice.Warnings, "With rotationPolicy: Never, earlier certificates have the same key; revoke those that are still valid too.")
		}
	}
	if advice.Text == "" && len(advice.Warnings) == 0 {
		return nil
	}
	return advice
}

func (v *Revoker) adviseOnWorkload(r *Revocation) *Advice {
	const stillThere = "The Secret still holds it, and cert-manager does not notice a revocation. "
	switch {
	case r.ReplacedBy != "":
		return &Advice{Text: "Restart whatever does not read the Secret again by itself."}
	case r.secret == nil:
		return &Advice{}
	case r.certificate == nil:
		return &Advice{Text: "The Secret still holds it. Replace or delete the Secret, and restart what uses it."}
	case EndsTheUse(r.Reason):
		return &Advice{Text: stillThere + "It would get another in time, so delete the Certificate, also from wherever it is managed, and its Secret:", Commands: []string{
			fmt.Sprintf("kubectl delete certificate -n %s %s", r.certificate.Namespace, r.certificate.Name),
			fmt.Sprintf("kubectl delete secret -n %s %s --ignore-not-found", r.secret.Namespace, r.secret.Name),
		}}
	case r.Reason == v1alpha1.ReasonAffiliationChanged:
		return &Advice{
			Text:     stillThere + "Correct the names in the Certificate, and it gets a new one:",
			Commands: []string{fmt.Sprintf("kubectl edit certificate -n %s %s", r.certificate.Namespace, r.certificate.Name)},
		}
	}
	text := stillThere + "Get a new key and certificate now:"
	if r.renewsByKUR {
		text = stillThere + "It cannot sign a KUR, so this enrolls anew, with a new key; a one-time password must first be reset at the CA:"
	}
	return &Advice{Text: text, Commands: []string{v.command("certificate/"+r.certificate.Name, "--replace")}}
}

func (v *Revoker) adviseOnUnfinished(r *Revocation) *Advice {
	const stillValid = "It is valid until the CA revokes it. "
	switch {
	case v.replaces(r) && r.ReplacedBy == "":
		return &Advice{
			Text: "The first command tries again, and also revokes this certificate if it has been replaced by then. " +
				"If the revocation cannot wait, the second does without a replacement:",
			Commands: []string{v.command("certificate/"+r.certificate.Name, "--replace"), v.command("--serial " + r.Serial)},
		}
	case r.kept != nil && r.Result == Failed:
		return &Advice{
			Text:     "A Secret keeps the old certificate and its key. To try again, you or an administrator can run:",
			Commands: []string{v.command("secret/" + r.kept.Name)},
		}
	case r.kept != nil:
		return &Advice{
			Text:     stillValid + "This shows whether that has happened, and then deletes the Secret with the old key:",
			Commands: []string{v.command("secret/" + r.kept.Name)},
		}
	case r.Result == Failed:
		return nil
	case r.Request != "":
		namespace, name, _ := strings.Cut(r.Request, "/")
		return &Advice{
			Text:     stillValid + "The controller keeps trying, and this waits for it:",
			Commands: []string{fmt.Sprintf("kubectl wait -n %s --for=condition=Revoked --timeout=1h cmprevocation/%s", namespace, name)},
		}
	}
	return &Advice{Text: stillValid + "Run this command again later to see whether it has."}
}
