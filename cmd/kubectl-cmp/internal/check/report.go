package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

// Area is what a finding is about.
type Area string

// The areas, in the order of the report.
const (
	Spec     Area = "spec"
	Policy   Area = "policy"
	Secrets  Area = "secrets"
	RBAC     Area = "rbac"
	TLS      Area = "tls"
	Endpoint Area = "endpoint"
	Status   Area = "status"

	// These are a trial's.
	Enroll   Area = "enroll"
	Subject  Area = "subject"
	AltNames Area = "sans"
	Usages   Area = "usages"
	Lifetime Area = "lifetime"
	Renew    Area = "renew"
	Revoke   Area = "revoke"
	Save     Area = "save"
)

// Result is a finding's verdict.
type Result string

// The results. Skip is for what the user may not see, or what an earlier failure hides.
const (
	Pass Result = "pass"
	Warn Result = "warn"
	Fail Result = "fail"
	Skip Result = "skip"
)

// Finding is the outcome of one check. Its text is safe to print.
type Finding struct {
	Area   Area   `json:"area"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Remedy
}

// Remedy is what to do about a finding.
type Remedy struct {
	Fix string `json:"fix,omitempty"`
	// Set completes Fix.
	Set []Setting `json:"set,omitempty"`
	// Otherwise is for where Fix does not apply.
	Otherwise *Remedy `json:"otherwise,omitempty"`
}

// Setting is a field of the issuer. Its value is YAML, with <...> for what only the CA's administrator knows.
type Setting struct {
	Field string `json:"field"`
	Value string `json:"value"`
}

// Report is all findings about one issuer.
type Report struct {
	Issuer   string    `json:"issuer"`
	Findings []Finding `json:"checks"`
	// Certificates are those that a trial has, or may have, left at the CA.
	Certificates []Certificate `json:"certificates,omitempty"`
}

// Certificate is one of a trial. Its serial number is empty if the CA may have issued one without sending it.
type Certificate struct {
	Serial        string `json:"serial,omitempty"`
	TransactionID string `json:"transactionID"`
	Revoked       bool   `json:"revoked"`
}

// Add makes a finding's text safe to print, and appends it.
func (r *Report) Add(f Finding) {
	f.Detail = screen.Text(f.Detail)
	for remedy := &f.Remedy; remedy != nil; remedy = remedy.Otherwise {
		remedy.Fix = screen.Text(remedy.Fix)
		for i := range remedy.Set {
			remedy.Set[i].Value = screen.Text(remedy.Set[i].Value)
		}
	}
	r.Findings = append(r.Findings, f)
}

func (r *Report) add(area Area, result Result, detail, fix string) {
	r.Add(Finding{area, result, detail, Remedy{Fix: fix}})
}

// Advised makes a finding of a message that ends with its own advice, after a semicolon.
func Advised(area Area, result Result, message string) Finding {
	return advised(area, result, message, "; ")
}

func advised(area Area, result Result, message, separator string) Finding {
	detail, fix, _ := strings.CutLast(message, separator)
	return Finding{area, result, detail, Remedy{Fix: fix}}
}

func (r *Report) addAdvised(area Area, result Result, message, separator string) {
	r.Add(advised(area, result, message, separator))
}

// AllowsTrial reports whether the spec, the Secrets and the way to the CA have been checked, and work.
func (r *Report) AllowsTrial() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.Result == Fail && slices.Contains([]Area{Spec, Secrets, TLS, Endpoint}, f.Area) || f.Result == Skip && f.Area == Secrets
	})
}

// Failed reports whether any check failed.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Result == Fail })
}

var styles = map[Result]screen.Style{Pass: screen.Green, Warn: screen.Yellow, Fail: screen.Red, Skip: screen.Dim}

// Write lists the findings for people.
func (r *Report) Write(out *screen.Screen) {
	out.Heading(r.Issuer)
	for _, f := range r.Findings {
		label := fmt.Sprintf("%s  %-10s", strings.ToUpper(string(f.Result)), f.Area)
		out.Item(styles[f.Result], label, f.Detail)
		indent, word := strings.Repeat(" ", len(label)), "Fix: "
		for remedy := &f.Remedy; remedy != nil && remedy.Fix != ""; remedy, word = remedy.Otherwise, "Or:  " {
			out.Item(screen.Bold, indent+word, remedy.Fix)
			for _, setting := range remedy.Set { // Never wrapped, so that it can be pasted.
				fmt.Fprintf(out, "%s       %s\n", indent, out.Paint(screen.Cyan, setting.Field+": "+setting.Value))
			}
		}
	}
}
