package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/explain"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

// choice is a flag with a fixed set of values, in any case.
type choice struct {
	value   string
	allowed []string
}

func addChoice(command *cobra.Command, name, shorthand, usage, value string, allowed ...string) *choice {
	c := &choice{value, allowed}
	command.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	completeFlag(command, name, func(*cobra.Command) []string { return slices.Clone(allowed) })
	return c
}

func (c *choice) Type() string   { return "string" }
func (c *choice) String() string { return c.value }

func (c *choice) Set(text string) error {
	text = strings.NewReplacer("-", "", "_", "", " ", "").Replace(text)
	i := slices.IndexFunc(c.allowed, func(value string) bool { return strings.EqualFold(value, text) })
	if i < 0 {
		return errors.New("use one of " + strings.Join(c.allowed, ", "))
	}
	c.value = c.allowed[i]
	return nil
}

const formatJSON = "json"

// write prints a result as JSON, or has forPeople write it.
func write[Result any](command *cobra.Command, format *choice, result Result, forPeople func(*screen.Screen)) error {
	out, buffer := screen.New(command.OutOrStdout()), bufio.NewWriter(command.OutOrStdout())
	if out.Writer = buffer; format.value != formatJSON {
		forPeople(out)
		return buffer.Flush()
	}
	encoder := json.NewEncoder(buffer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return errors.Join(encoder.Encode(result), buffer.Flush())
}

var (
	daysFirst = regexp.MustCompile(`^([0-9]{1,5}(?:\.[0-9]+)?)d(?:ays?)?(.*)$`)
	percents  = regexp.MustCompile(`^([0-9]{1,3})%?(?:-|–|,|to)([0-9]{1,3})%?$`)
)

// parseDuration is time.ParseDuration with days.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ReplaceAll(text, " ", "")
	if parts := daysFirst.FindStringSubmatch(text); parts != nil {
		days, _ := strconv.ParseFloat(parts[1], 64)
		text = fmt.Sprintf("%fh%s", days*24, parts[2])
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, errors.New("give a length of time with its unit, such as 720h or 30d")
	}
	return duration, nil
}

func parseWindow(text string) (*explain.Window, error) {
	if parts := percents.FindStringSubmatch(strings.ReplaceAll(text, " ", "")); parts != nil {
		from, _ := strconv.ParseInt(parts[1], 10, 32)
		if to, _ := strconv.ParseInt(parts[2], 10, 32); from <= to && to <= 100 {
			return &explain.Window{From: int32(from), To: int32(to)}, nil
		}
	}
	return nil, errors.New("give two percentages of the lifetime, the lower first, such as 70-90")
}

func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("give a time such as 2026-10-01 or 2026-10-01T12:00:00Z")
}

// addParsed adds a flag whose value a function makes of its text.
func addParsed[Value any](command *cobra.Command, into *Value, name, usage string, parse func(string) (Value, error)) {
	command.Flags().Func(name, usage, func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
	completeFlag(command, name, func(*cobra.Command) []string { return nil })
}
