package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// BuildCommit returns the path of cmp-issuer as built from a commit of this repository, for
// [WithProgram]. It keeps the program in .tools, so only the first call takes long.
func BuildCommit(ctx context.Context, commit string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	hash, err := output(ctx, root, nil, "git", "rev-parse", "--verify", commit+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("this checkout lacks commit %s; if it is shallow, run `git fetch --unshallow`: %w", commit, err)
	}
	program := filepath.Join(root, ".tools", "bin", "cmp-issuer-"+strings.TrimSpace(string(hash)))
	if _, err := os.Stat(program); !errors.Is(err, os.ErrNotExist) {
		return program, err
	}

	source, err := os.MkdirTemp("", "cmp-issuer-source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive, err := output(ctx, root, nil, "git", "archive", commit)
	if err != nil {
		return "", err
	}
	if _, err := output(ctx, source, archive, "tar", "-xf", "-"); err != nil {
		return "", err
	}
	// The program gets its name only when it is whole, since another test may be looking for it.
	partial := fmt.Sprintf("%s.%d", program, os.Getpid())
	if _, err := output(ctx, source, nil, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", partial, "./cmd/cmp-issuer"); err != nil {
		return "", err
	}
	return program, os.Rename(partial, program)
}

func output(ctx context.Context, dir string, stdin []byte, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return stdout, nil
}
