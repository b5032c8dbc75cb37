package suite

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPageOnSharingAnIssuer(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/sharing.md")
	page.Replace("shared-ca", page.NS.Name).Replace("payments", page.NS.Name).Run()
	page.Shell("kubectl delete certificate/web cmpclusterissuer/" + page.NS.Name)
}

func TestEachPromiseAboutTenantsNamesItsTests(t *testing.T) {
	t.Parallel()
	var tests strings.Builder
	if err := filepath.WalkDir(root, func(path string, _ os.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests.WriteString(contentOf(t, path))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	_, promises, _ := strings.Cut(contentOf(t, root+"docs/security.md"), "\n## Tenants\n")
	promises, _, _ = strings.Cut(promises, "\n## ")
	rows := regexp.MustCompile(`(?m)^\| (.+) \| (.+) \|$`).FindAllStringSubmatch(promises, -1)
	if len(rows) == 0 {
		t.Fatal("found no promises")
	}
	for _, row := range rows {
		for name := range strings.SplitSeq(row[2], ", ") {
			if name != "Shown by" && !strings.Contains(tests.String(), "\nfunc "+strings.Trim(name, "`")+"(t *testing.T)") {
				t.Errorf("%q names %s, which is no test", row[1], name)
			}
		}
	}
}
