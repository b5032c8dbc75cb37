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
	Fix    string `json:"fix,omitempty"`
}

// Report is all findings about one issuer.
type Report struct {
	Issuer   string    `json:"issuer"`
	Findings []Finding `json:"checks"`
}

func (r *Report) add(area Area, result Result, detail, fix string) {
	r.Findings = append(r.Findings, Finding{area, result, screen.Text(detail), screen.Text(fix)})
}

// addAdvised takes a message that ends with its own advice, after the last separator.
func (r *Report) addAdvised(area Area, result Result, message, separator string) {
	if at := strings.LastIndex(message, separator); at >= 0 {
		r.add(area, result, message[:at], message[at+len(separator):])
	} else {
		r.add(area, result, message, "")
	}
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
		if out.Item(styles[f.Result], label, f.Detail); f.Fix != "" {
			out.Item(screen.Bold, strings.Repeat(" ", len(label))+"Fix: ", f.Fix)
		}
	}
}
