package inventory

import (
	"strings"
	"testing"
)

func TestSerialsAsPeoplePasteThem(t *testing.T) {
	for _, text := range []string{
		"0A1B2C", "0a1b2c", "a1b2c", "0x0A1B2C", "0XA1B2C", "0a:1b:2c", "00:0A:1B:2C", "0a 1b 2c", " 000a1b2c\n", "serial=0A1B2C",
		"Serial Number:\n    0a:1b:\n    2c", "\u200e0a 1b 2c", "0a\u00a01b\u00a02c",
	} {
		if got, err := ParseSerial(text); got != "0A1B2C" {
			t.Errorf("%q is read as %q, %v", text, got, err)
		}
	}
	if got, _ := ParseSerial("0"); got != "00" {
		t.Errorf("0 is read as %q", got)
	}
	for _, text := range []string{"", " ", "0x", ":", "-0A", "0A1G", "4096 (0x1000)", "0A,1B", strings.Repeat("A", 2000)} {
		if got, err := ParseSerial(text); err == nil {
			t.Errorf("%q is read as %q", text, got)
		}
	}
}
