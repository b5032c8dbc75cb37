package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

// Field is one part of a message, under its name in the RFCs. Its text is safe to print.
type Field struct {
	Name   string  `json:"name"`
	Value  string  `json:"value,omitempty"`
	Fields []Field `json:"fields,omitempty"`

	// certificate identifies the one that the field is, if it is one.
	certificate certificateID
}

// field leaves out the parts that are absent.
func field(name, value string, parts ...Field) Field {
	absent := func(f Field) bool { return f.Value == "" && len(f.Fields) == 0 }
	return Field{Name: screen.Text(name), Value: screen.Text(value), Fields: slices.DeleteFunc(parts, absent)}
}

func group(name string, parts ...Field) Field { return field(name, "", parts...) }

// each describes the entries of a list. Those of a longer list get their index, so that they can be told apart.
func each[T any](name string, entries []T, describe func(name string, entry T) Field) (fields []Field) {
	for i, entry := range entries {
		if len(entries) == 1 {
			return []Field{describe(name, entry)}
		}
		fields = append(fields, describe(fmt.Sprintf("%s[%d]", name, i), entry))
	}
	return fields
}

type certificateID struct{ fingerprint, serial string }

// Printer writes messages for people. A chain comes with nearly each one, so it writes a certificate in full only once.
type Printer struct{ shown map[certificateID]bool }

// Write prints a message, or another line of the log.
func (p *Printer) Write(out *screen.Screen, message Field) {
	const remembered = 1000
	if p.shown == nil || len(p.shown) > remembered {
		p.shown = map[certificateID]bool{}
	}
	out.Heading(message.Name + ": " + message.Value)
	p.writeFields(out, message.Fields, "  ")
	out.Blank()
}

func (p *Printer) writeFields(out *screen.Screen, fields []Field, indent string) {
	const longestAligned = 24
	width := 0
	for _, f := range fields {
		if f.Value != "" && len(f.Name) <= longestAligned {
			width = max(width, len(f.Name))
		}
	}
	for _, f := range fields {
		if id := f.certificate; p.shown[id] {
			f.Value, f.Fields = fmt.Sprintf("%s, serial %s, as above", f.Value, id.serial), nil
		} else if id.fingerprint != "" {
			p.shown[id] = true
		}
		if f.Value == "" {
			fmt.Fprintln(out, indent+out.Paint(screen.Cyan, f.Name))
		} else {
			out.Item(screen.Cyan, indent+f.Name+strings.Repeat(" ", max(width-len(f.Name), 0)+2), f.Value)
		}
		p.writeFields(out, f.Fields, indent+"  ")
	}
}
