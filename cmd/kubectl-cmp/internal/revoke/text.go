package revoke

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// name is what people know the certificate by.
func (r *Revocation) name() string {
	switch {
	case r.certificate != nil:
		return r.certificate.Name
	case r.secret != nil || r.kept != nil:
		return "secret/" + cmp.Or(r.secret, r.kept).Name
	}
	return screen.Text(r.known.Holder())
}

func (r *Revocation) expiry() string {
	if r.NotAfter.IsZero() {
		return ""
	}
	return lifetime.Timestamp(r.NotAfter)
}

// WritePlan shows what is about to be done: in full for one certificate, and as a table for more.
func (v *Revoker) WritePlan(out *screen.Screen, revocations []*Revocation) {
	if len(revocations) == 1 {
		v.writeOnePlan(out, revocations[0])
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tSERIAL\tEXPIRES\tISSUER\tPLAN")
	for _, r := range revocations {
		fmt.Fprintln(table, strings.Join([]string{r.name(), r.Serial, r.expiry(), r.Issuer, v.summary(r)}, "\t"))
	}
	_ = table.Flush() // The command's own writer reports a failure.
}

func (v *Revoker) summary(r *Revocation) string {
	what := "revoke through the controller"
	switch {
	case r.Result == Failed:
		return "cannot be revoked: " + r.Message
	case r.expired():
		what = "nothing to revoke, as it has expired"
	case r.needsNoRequest():
		what = "nothing to revoke, as it is already revoked"
	case r.direct != nil && v.AsIssuer:
		what = "revoke with the issuer's credentials, at " + screen.Text(pkicmp.DisplayURL(r.direct.Client.URLFor(false)))
	case r.direct != nil:
		what = "revoke with its own key, at " + screen.Text(pkicmp.DisplayURL(r.direct.Client.URLFor(true)))
	}
	switch {
	case v.replaces(r):
		return "get a new key and certificate; then " + what
	case r.secret != nil && !r.needsNoRequest():
		return what + ", and leave it in its Secret"
	}
	return what
}

func (v *Revoker) writeOnePlan(out *screen.Screen, r *Revocation) {
	certificate := r.Certificate
	if name := r.known.CertificateName(); certificate == "" && name != "" {
		certificate = r.known.Spec.Namespace + "/" + name
	}
	for _, field := range [][2]string{
		{"Certificate", certificate}, {"Secret", r.Secret}, {"Subject", r.Subject},
		{"Names", strings.Join(r.known.Spec.AltNames, ", ")}, {"Serial", r.Serial}, {"Expires", r.expiry()},
		{"Issuer", r.Issuer}, {"Reason", string(r.Reason)}, {"Plan", v.summary(r)},
	} {
		if field[1] != "" {
			out.Item(screen.Bold, fmt.Sprintf("%-13s", field[0]), field[1])
		}
	}
}

// WriteOutcome says what happened to each certificate, and what to do next. Advice that several share is given once.
func WriteOutcome(out *screen.Screen, revocations []*Revocation) {
	var advice []Advice
	var warnings []string
	for _, r := range revocations {
		if r.ReplacedBy != "" {
			out.Heading(fmt.Sprintf("Secret %s now holds certificate %s, with a new key.", r.Secret, r.ReplacedBy))
		}
		out.Heading(r.outcome())
		if r.Next == nil {
			continue
		}
		if warnings = append(warnings, r.Next.Warnings...); r.Next.Text == "" {
			continue
		}
		i := slices.IndexFunc(advice, func(given Advice) bool { return given.Text == r.Next.Text })
		if i < 0 {
			i, advice = len(advice), append(advice, Advice{Text: r.Next.Text})
		}
		advice[i].Commands = append(advice[i].Commands, r.Next.Commands...)
	}
	slices.Sort(warnings)
	for _, warning := range slices.Compact(warnings) {
		out.Item(screen.Yellow, "Note: ", warning)
	}
	for _, next := range advice {
		out.Item(screen.Normal, "", next.Text)
		for _, command := range next.Commands {
			fmt.Fprintln(out, "  "+command) // Never wrapped, so that it can be pasted.
		}
	}
}

func (r *Revocation) outcome() string {
	subject := "Certificate " + r.Serial
	if r.Secret != "" && r.ReplacedBy == "" {
		subject += " in Secret " + r.Secret
	}
	return subject + " " + map[Result]string{
		Revoked: "is revoked, for the reason " + string(r.Reason), AlreadyRevoked: "was already revoked", Expired: "has expired, so there is nothing to revoke",
		Queued: "is not revoked yet, only queued at the CA: " + r.Message, Pending: "is not revoked yet: " + r.Message, Failed: "is not revoked: " + r.Message,
	}[r.Result] + "."
}
