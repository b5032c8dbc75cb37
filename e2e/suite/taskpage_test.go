package suite

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// taskPage follows a page of the manual as its reader would, in a folder and a namespace of its own.
// docs/development.md says how a page marks its commands, files and output.
type taskPage struct {
	NS *harness.Namespace
	CA *harness.CA

	path, dir, state string
	// rest is the text that has not been followed yet.
	rest         string
	replacements []string
}

func newTaskPage(t *testing.T, path string) *taskPage {
	t.Helper()
	ns := cluster.Namespace(t)
	p := &taskPage{NS: ns, CA: ns.CA(), path: path, dir: t.TempDir(), state: t.TempDir(), rest: contentOf(t, root+path)}
	ns.Must(sandbox.WriteKubeconfig(filepath.Join(p.state, "kubeconfig"), cluster.Config, ns.Name))
	p.File("root.pem", p.CA.RootsPEM())
	p.File("password.txt", []byte(testca.Password+"\n"))
	p.Replace("https://ca.example.com/.well-known/cmp", p.CA.Server.URL())
	p.Replace("CN=Issuing CA,O=Example", p.CA.Recipient())
	p.Replace("my-reference", testca.Reference)
	return p
}

// Replace puts a value of the sandbox in the place of one of the page's examples. A later call wins.
func (p *taskPage) Replace(example, value string) *taskPage {
	p.replacements = slices.Insert(p.replacements, 0, example, value)
	return p
}

// File gives the reader a file.
func (p *taskPage) File(name string, content []byte) *taskPage {
	p.NS.T.Helper()
	p.NS.Must(os.WriteFile(filepath.Join(p.dir, name), content, 0o600))
	return p
}

// WithIssuer starts the reader with the CMPIssuer my-ca and its Secrets, cmp-credentials and cmp-trust.
func (p *taskPage) WithIssuer() *taskPage {
	p.NS.T.Helper()
	p.apply(sandbox.SampleSecrets(p.CA.CA) + "---\n" + sandbox.SampleIssuer(p.CA.Server.URL(), p.CA.Recipient()))
	p.Shell("kubectl wait --for=condition=Ready cmpissuer/my-ca")
	return p
}

// WithCertificate is WithIssuer with the Certificate web, issued into the Secret web-tls.
func (p *taskPage) WithCertificate() *taskPage {
	p.NS.T.Helper()
	p.WithIssuer().apply(sandbox.SampleCertificate("web"))
	p.Shell("kubectl wait --for=condition=Ready certificate/web")
	return p
}

func (p *taskPage) apply(manifest string) {
	p.NS.T.Helper()
	p.Shell("kubectl apply -f - <<'EOF'\n" + strings.ReplaceAll(manifest, "name: "+sandbox.IssuerName, "name: my-ca") + "EOF")
}

// Shell runs commands in the reader's shell, and returns all that they printed.
func (p *taskPage) Shell(commands string) string {
	p.NS.T.Helper()
	output, err := p.shell(commands)
	p.NS.Must(err)
	return output
}

// shellPrelude keeps variables from one block to the next, and gives kubectl wait the patience of the other tests.
// The sandbox has no cmctl, so its renew command is imitated, for one Certificate or --all.
const shellPrelude = `set -aeuo pipefail
[ ! -e "$STATE/variables" ] || . "$STATE/variables"
trap 'export -p >"$STATE/variables"' EXIT
kubectl() { if [ "$1" = wait ]; then command kubectl wait --timeout=90s "${@:2}"; else command kubectl "$@"; fi; }
cmctl() {
  [ "$1" = renew ]
  for name in $(kubectl get certificate ${2#--all} -o name); do
    until [ -z "$(kubectl get "$name" -o jsonpath='{.status.conditions[?(@.type=="Issuing")].status}')" ]; do sleep 0.2; ((SECONDS < 90)); done
    kubectl patch "$name" --subresource=status --type=json -p '` + sandbox.RenewalPatch + `'
  done
}
`

func (p *taskPage) shell(commands string) (string, error) {
	var path []string
	for _, name := range []string{"kubectl-cmp", "kubectl", "helm", "openssl"} {
		program, err := sandbox.Program(name)
		if err != nil {
			return "", err
		}
		path = append(path, filepath.Dir(program))
	}
	command := exec.CommandContext(p.NS.T.Context(), "bash", "-c", shellPrelude+commands)
	command.Dir = p.dir
	command.Env = append(os.Environ(), "STATE="+p.state, "KUBECONFIG="+filepath.Join(p.state, "kubeconfig"),
		"KUBECACHEDIR="+filepath.Join(cluster.Dir, "cache"), "PATH="+strings.Join(append(path, os.Getenv("PATH")), ":"))
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w from\n%s\n%s", p.path, err, commands, output)
	}
	return string(output), err
}

// Run follows the rest of the page.
func (p *taskPage) Run() {
	p.NS.T.Helper()
	p.follow(p.rest)
	p.rest = ""
}

// RunUntil follows the page up to some text, such as a heading.
func (p *taskPage) RunUntil(text string) {
	p.NS.T.Helper()
	before, after, found := strings.Cut(p.rest, text)
	if !found {
		p.NS.T.Fatalf("the rest of %s lacks %q", p.path, text)
	}
	p.follow(before)
	p.rest = text + after
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^( *<!-- not run: [^\n]+ -->\n)?( *)```(\\w*)\n(.*?)^ *```")
	fileComment = regexp.MustCompile(`^# ([\w.-]+\.yaml)\n`)
	onlyReads   = regexp.MustCompile(`^kubectl (get|describe|auth can-i) `)
	anyText     = regexp.MustCompile(`\.\.\.|<[^>]+>`)
)

type pageBlock struct{ language, text string }

func (p *taskPage) blocks(text string) (blocks []pageBlock) {
	for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
		notRun, indent, language, body := match[1] != "", match[2], match[3], match[4]
		if notRun {
			language = ""
		}
		body = strings.ReplaceAll("\n"+body, "\n"+indent, "\n")[1:]
		blocks = append(blocks, pageBlock{language, strings.NewReplacer(p.replacements...).Replace(body)})
	}
	return blocks
}

func (p *taskPage) follow(text string) {
	p.NS.T.Helper()
	blocks := p.blocks(text)
	if !slices.ContainsFunc(blocks, func(b pageBlock) bool { return b.language == "sh" }) {
		p.NS.T.Fatalf("%s has no commands to run in:\n%s", p.path, text)
	}
	for i, block := range blocks {
		if name := fileComment.FindStringSubmatch(block.text); block.language == "yaml" && name != nil {
			p.File(name[1], []byte(block.text))
		}
		if block.language != "sh" {
			continue
		}
		var shown string
		if i+1 < len(blocks) && blocks[i+1].language == "text" {
			shown = blocks[i+1].text
		}
		if onlyReads.MatchString(block.text) {
			p.NS.Eventually(func() error { return p.expect(block.text, shown) })
		} else {
			p.NS.Must(p.expect(block.text, shown))
		}
	}
}

func (p *taskPage) expect(commands, shown string) error {
	output, err := p.shell(commands)
	if line, lacking := firstLineLacking(output, shown); err == nil && lacking {
		err = fmt.Errorf("%s shows the line %q for\n%s\nbut the output is\n%s", p.path, line, commands, output)
	}
	return err
}

// firstLineLacking looks for the lines of shown in the output, in their order.
func firstLineLacking(output, shown string) (line string, lacking bool) {
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	rest := strings.Split(output, "\n")
	for line := range strings.Lines(shown) {
		if line = squeeze(line); line == "" || line == "..." {
			continue
		}
		parts := anyText.Split(line, -1)
		for i, part := range parts {
			parts[i] = regexp.QuoteMeta(part)
		}
		pattern := regexp.MustCompile("^" + strings.Join(parts, ".*") + "$")
		at := slices.IndexFunc(rest, func(got string) bool { return pattern.MatchString(squeeze(got)) })
		if at < 0 {
			return line, true
		}
		rest = rest[at+1:]
	}
	return "", false
}

func TestShownOutputIsComparedLineByLine(t *testing.T) {
	t.Parallel()
	const output = "NAME   READY   AGE\nweb    True    3s\n"
	for shown, want := range map[string]bool{
		"NAME READY AGE\nweb True <age>": false,
		"...\nweb  True  ...":            false,
		"web False <age>":                true,
		"web True":                       true,
		"web ...\nNAME ...":              true,
	} {
		if _, lacking := firstLineLacking(output, shown); lacking != want {
			t.Errorf("%q: lacking is %t", shown, lacking)
		}
	}
}
