package ca

import (
	"bytes"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Tenants can read transactions and conditions, so nothing of the issuer's shared secret may get there.

// shortestHidden is the least length of a value that is hidden. Hiding a shorter one would garble
// what is around it, and give it away by the gaps.
const shortestHidden = 4

// redact takes our password out of a CA's words, should it quote it.
func redact(status pkicmp.StatusInfo, mac *pkicmp.MAC) pkicmp.StatusInfo {
	if mac == nil || len(mac.Secret) < shortestHidden {
		return status
	}
	lines := make([]string, len(status.Text))
	for i, line := range status.Text {
		lines[i] = strings.ReplaceAll(line, string(mac.Secret), "[redacted]")
	}
	status.Text = lines
	return status
}

// showsCredentials spots a server that puts our own name in a response's sender.
func (c *Conversation) showsCredentials(sender pkicmp.Name) bool {
	mac := c.mac()
	return mac != nil && bytes.Equal(sender, pkicmp.CommonName(string(mac.Reference)))
}

// keepable returns a response as it may be stored, or nil if it is too large. A MAC, which would
// allow guessing the password offline, is left out. The reference, which the header echoes, is masked.
func (c *Conversation) keepable(message *pkicmp.Message) []byte {
	if len(message.Raw) > maxKeptSize {
		return nil
	}
	der := message.Raw
	if message.ProtectionKind() == pkicmp.MACProtected {
		unprotected := *message
		der, _ = unprotected.Reseal(nil) // Only a protector can fail.
	}
	plain, masked := c.referenceMask()
	return bytes.ReplaceAll(der, plain, masked)
}

// restore undoes keepable.
func (c *Conversation) restore(kept []byte) (message *pkicmp.Message, macVerified bool, err error) {
	plain, masked := c.referenceMask()
	if message, err = pkicmp.Parse(bytes.ReplaceAll(kept, masked, plain)); err != nil {
		return nil, false, err
	}
	return message, message.ProtectionKind() == pkicmp.Unprotected && !c.Facts.OwnKey, nil
}

// referenceMask returns the reference as a whole DER string's length and content, and a filler of the same length.
func (c *Conversation) referenceMask() (plain, masked []byte) {
	mac := c.mac()
	if mac == nil || len(mac.Reference) < shortestHidden {
		return nil, nil
	}
	length := []byte{byte(len(mac.Reference) & 0xff)}
	return append(length, mac.Reference...), append(length, bytes.Repeat([]byte{0xfe}, len(mac.Reference))...)
}
