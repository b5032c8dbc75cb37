package issuers

import (
	"errors"
	"testing"
)

func newShared() *shared {
	return &shared{entries: map[digest]*sharedEntry{}, used: map[string]int{}}
}

func TestDamagedFileIsParsedOnceAndDroppedWithItsLastUser(t *testing.T) {
	all, parsed, damaged := newShared(), 0, errors.New("damaged")
	var leases []*lease
	for _, namespace := range []string{"a", "a", "b", ""} {
		l := &lease{shared: all, namespace: namespace}
		if _, err := share(l, digestOf([]byte("file")), 1<<20, func() (int, error) { parsed++; return 0, damaged }); !errors.Is(err, damaged) {
			t.Errorf("got %v", err)
		}
		leases = append(leases, l)
	}
	for _, l := range leases {
		if len(all.entries) != 1 {
			t.Error("the file was dropped while it was in use")
		}
		l.release()
	}
	if parsed != 1 || len(all.entries)+len(all.used) > 0 {
		t.Errorf("it was parsed %d times, and %v is left", parsed, all.used)
	}
}

func TestNamespaceKeepsFourMebibytesOfFilesAtMost(t *testing.T) {
	all := newShared()
	holds := func(namespace string, file byte) bool {
		_, err := share(&lease{shared: all, namespace: namespace}, digestOf([]byte{file}), 1<<20, func() (int, error) { return 0, nil })
		return err == nil
	}
	for file := range byte(4) {
		if !holds("tenant", file) {
			t.Errorf("file %d was refused", file)
		}
	}
	if holds("tenant", 4) || !holds("tenant", 0) || !holds("other", 4) {
		t.Error("only a further file of the same namespace should be refused")
	}
}
