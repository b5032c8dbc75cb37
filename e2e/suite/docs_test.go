package suite

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../"

func glob(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		matches, err := filepath.Glob(root + pattern)
		if err != nil || len(matches) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		paths = append(paths, matches...)
	}
	return paths
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func manual(t *testing.T) []string { return glob(t, "*.md", "docs/*.md", "charts/cmp-issuer/*.md") }

// Manifests go through the API server's strict validation and every webhook, in a dry run so that
// examples may share names. Helm values go through the chart's schema and templates.
func TestEverySampleAndYAMLBlockApplies(t *testing.T) {
	t.Parallel()
	installGatewayAPI(t)
	block := regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	blocks := map[string][]string{}
	for _, path := range glob(t, "config/samples/*.yaml") {
		blocks[path] = []string{contentOf(t, path)}
	}
	for _, path := range manual(t) {
		for _, match := range block.FindAllStringSubmatch(contentOf(t, path), -1) {
			blocks[path] = append(blocks[path], match[1])
		}
	}
	if len(blocks[root+"README.md"]) == 0 {
		t.Fatal("found no YAML in the README")
	}
	namespaces := regexp.MustCompile(`(?m)^(?:  |metadata: \{.*)namespace: ([a-z0-9-]+)`)
	for path, texts := range blocks {
		for i, text := range texts {
			for _, match := range namespaces.FindAllStringSubmatch(text, -1) {
				_ = cluster.Command(t.Context(), "kubectl", "create", "namespace", match[1]).Run() // It may exist.
			}
			command := cluster.Command(t.Context(), "kubectl", "apply", "--dry-run=server", "--validate=strict", "-f", "-")
			if strings.HasPrefix(text, "# values.yaml") {
				command = cluster.Command(t.Context(), "helm", "template", root+"charts/cmp-issuer", "--kube-version=1.34.0", "-f", "-")
			}
			var stderr bytes.Buffer
			command.Stdin, command.Stderr = strings.NewReader(text), &stderr
			if err := command.Run(); err != nil {
				t.Errorf("%s, block %d: %v\n%s", strings.TrimPrefix(path, root), i+1, err, &stderr)
			}
		}
	}
}

func TestLinksInTheManualResolve(t *testing.T) {
	t.Parallel()
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.+)$`)
	anchor := func(title string) string {
		return strings.ReplaceAll(regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(title), ""), " ", "-")
	}
	for _, path := range manual(t) {
		for _, match := range link.FindAllStringSubmatch(contentOf(t, path), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, match[1])
			} else if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(contentOf(t, target), -1),
				func(h []string) bool { return anchor(h[1]) == match[2] }) {
				t.Errorf("%s links to %s#%s, which is no heading", path, match[1], match[2])
			}
		}
	}
}

func TestTheManualNamesEveryReasonAndMetric(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		page, pattern string
		sources       []string
	}{
		{"docs/troubleshooting.md", `Reason = "(\w+)"`, []string{"signer/problem/reason.go"}},
		{"docs/metrics.md", `"(cmp_issuer_\w+)"`, []string{"controllers/*.go"}},
		{"docs/metrics.md", `alert: (\w+)`, []string{"charts/cmp-issuer/monitoring/alerts.yaml"}},
	} {
		page, found := contentOf(t, root+c.page), 0
		for _, source := range glob(t, c.sources...) {
			for _, match := range regexp.MustCompile(c.pattern).FindAllStringSubmatch(contentOf(t, source), -1) {
				// Queued is never shown.
				if found++; match[1] != "Queued" && !strings.Contains(page, "`"+match[1]+"`") {
					t.Errorf("%s does not name %s", c.page, match[1])
				}
			}
		}
		if found == 0 {
			t.Errorf("nothing in %s matches %s", c.sources, c.pattern)
		}
	}
}
