// Package pkicmp encodes, decodes, protects and sends the messages of the Certificate Management
// Protocol (RFC 9810, profiled by RFC 9483) and its request format, CRMF (RFC 4211).
//
// Build a [Message], turn it into DER with [Message.Seal] and a [Protector], and send it with
// [Client.Exchange]. Check the response with [Message.VerifyMAC] or [Message.VerifySignature]; whom to
// trust is the caller's decision. Names, keys, extensions and certificates are carried as raw DER,
// and protection is verified over the bytes received, so nothing changes by being re-encoded.
package pkicmp

// Limits on what the other side can make us do. Each is checked before the work.
const (
	// MaxDepth bounds the nesting of DER values in a message.
	MaxDepth = 32
	// MaxCertificates bounds each of extraCerts, caPubs and a caCerts response.
	MaxCertificates = 32
	// MaxListLength bounds every other list in a message.
	MaxListLength = 256
	// MaxIterations bounds the rounds of PasswordBasedMac.
	MaxIterations = 100_000
	// MaxPBKDF2Work bounds PBMAC1's rounds times output blocks.
	MaxPBKDF2Work = 2_000_000
	// MaxSaltLength bounds a MAC's salt, which PBKDF2 hashes anew for each block, in bytes.
	MaxSaltLength = 1024
	// MaxRSABits bounds the keys that verify signatures.
	MaxRSABits = 16384
	// MaxNameLength bounds the text given to ParseName, in bytes.
	MaxNameLength = 2048
)
