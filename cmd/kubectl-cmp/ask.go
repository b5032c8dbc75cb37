package main

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// ask puts a question on standard error, which leaves standard output to the result. Only yes is yes.
func ask(command *cobra.Command, question string) bool {
	fmt.Fprintf(command.ErrOrStderr(), "\n%s [y/N] ", question)
	answer, err := bufio.NewReader(command.InOrStdin()).ReadString('\n')
	if err != nil {
		fmt.Fprintln(command.ErrOrStderr())
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
