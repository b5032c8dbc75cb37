package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/validation/pattern"
)

const (
	// maxCheckedNames and the bound on a policy's size bound the work for one request.
	maxCheckedNames = 1000
	// maxAllowedText bounds the list of patterns in a refusal, in bytes.
	maxAllowedText = 500
)

// Namespace is where a request was made.
type Namespace struct {
	Name   string
	Labels map[string]string
}

// CheckNames returns the index of the first rule of policy.allow that covers the namespace and all
// the names, or -1 if there are no rules. A nil namespace is a Kubernetes CSR, and altNames are as
// [pkicmp.AltNames] gives them. A refusal shows only the rules that select the namespace.
func CheckNames(rules []v1alpha1.AllowRule, namespace *Namespace, subject pkicmp.Name, altNames []string) (rule int, err error) {
	if len(rules) == 0 {
		return -1, nil
	}
	attributes := subject.Attributes()
	count := len(attributes) + len(altNames)
	var names []pattern.Name
	if count <= maxCheckedNames {
		names = requestedNames(attributes, altNames)
	}

	var verdicts []ruleVerdict
	for i := range rules {
		if !namespace.selectedBy(rules[i].NamespaceSelector) {
			continue
		}
		verdict := applyRule(i, &rules[i], namespace, names)
		if !rules[i].ListsNames() || count <= maxCheckedNames && len(verdict.refused) == 0 {
			return i, nil
		}
		verdicts = append(verdicts, verdict)
	}
	switch {
	case len(verdicts) == 0:
		return -1, fmt.Errorf("policy.allow has no rule for %s; ask the issuer's owner to add one, or use another issuer", namespace.describe())
	case count > maxCheckedNames:
		return -1, fmt.Errorf("policy.allow covers at most %d names in one request, and this one has %d; split it", maxCheckedNames, count)
	}
	return -1, namesRefusal(namespace, names, verdicts)
}

func requestedNames(attributes []pkicmp.Attribute, altNames []string) []pattern.Name {
	var names []pattern.Name
	for _, text := range altNames {
		names = append(names, pattern.AltName(text))
	}
	for _, attribute := range attributes {
		names = append(names, pattern.Attribute(attribute))
	}
	return names
}

func (n *Namespace) selectedBy(selector *metav1.LabelSelector) bool {
	if selector == nil || n == nil {
		return selector == nil
	}
	set := labels.Set{}
	maps.Copy(set, n.Labels)
	set[corev1.LabelMetadataName] = n.Name
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (n *Namespace) describe() string {
	if n == nil {
		return "a Kubernetes CSR"
	}
	return "namespace " + n.Name
}

// ruleVerdict is what one rule makes of a request.
type ruleVerdict struct {
	rule int
	// allowed has each of the rule's lists as it reads for this namespace.
	allowed []string
	// refused has the indexes of the names that the rule does not cover, in order.
	refused []int
}

func applyRule(index int, rule *v1alpha1.AllowRule, namespace *Namespace, names []pattern.Name) ruleVerdict {
	var namespaceName string
	if namespace != nil {
		namespaceName = namespace.Name
	}
	verdict := ruleVerdict{rule: index}
	var patterns []pattern.Pattern
	for _, list := range pattern.ListsOf(rule) {
		var texts []string
		for _, text := range list.Texts {
			text, applies := pattern.Expand(text, namespaceName)
			if parsed, err := list.Parse(text); applies && err == nil {
				patterns, texts = append(patterns, parsed), append(texts, text)
			}
		}
		if len(texts) > 0 {
			verdict.allowed = append(verdict.allowed, list.Field+" ["+strings.Join(texts, ", ")+"]")
		}
	}
	for i, name := range names {
		if !slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Covers(name) }) {
			verdict.refused = append(verdict.refused, i)
		}
	}
	return verdict
}

func namesRefusal(namespace *Namespace, names []pattern.Name, verdicts []ruleVerdict) error {
	// The closest rule comes first, since the list may be cut short.
	slices.SortStableFunc(verdicts, func(a, b ruleVerdict) int { return len(a.refused) - len(b.refused) })
	closest := verdicts[0]
	byNoRule := slices.DeleteFunc(slices.Clone(closest.refused), func(name int) bool {
		return slices.ContainsFunc(verdicts, func(verdict ruleVerdict) bool {
			_, refused := slices.BinarySearch(verdict.refused, name)
			return !refused
		})
	})

	var what string
	if len(byNoRule) == 0 {
		what = pkicmp.Quote(names[closest.refused[0]].Text) + " together with the other names, as one rule must cover them all"
	} else {
		first := names[byNoRule[0]]
		if what = pkicmp.Quote(first.Text); !first.Understood() {
			what += " (no pattern covers a name of this kind or form)"
		}
		if len(byNoRule) > 1 {
			what += fmt.Sprintf(" and %d more", len(byNoRule)-1)
		}
	}

	allowed := make([]string, len(verdicts))
	for i, verdict := range verdicts {
		if len(verdict.allowed) == 0 {
			verdict.allowed = []string{"nothing"}
		}
		allowed[i] = fmt.Sprintf("allow[%d] permits %s", verdict.rule, strings.Join(verdict.allowed, ", "))
	}
	return fmt.Errorf("policy.allow does not let %s request %s; %s", namespace.describe(), what, pkicmp.Plain(strings.Join(allowed, "; "), maxAllowedText))
}
