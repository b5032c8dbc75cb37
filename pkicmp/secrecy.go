package pkicmp

// IsSecretType reports whether the value of an attribute, a control or an InfoTypeAndValue of this
// dotted type holds a password, a key or another message's MAC.
func IsSecretType(id string) bool {
	switch id {
	case "1.2.840.113549.1.9.7", // challengePassword
		"1.3.6.1.5.5.7.5.1.1", // regToken
		"1.3.6.1.5.5.7.5.1.2", // authenticator
		"1.3.6.1.5.5.7.5.1.4", // pkiArchiveOptions
		"1.3.6.1.5.5.7.4.12",  // revPassphrase
		"1.3.6.1.5.5.7.4.15":  // origPKIMessage
		return true
	}
	return false
}

// IsSignatureAlgorithm reports whether a DER AlgorithmIdentifier is that of a signature that we can verify.
func IsSignatureAlgorithm(identifier []byte) bool {
	_, err := parseSignatureScheme(identifier)
	return err == nil
}
