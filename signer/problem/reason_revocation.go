package problem

// Reasons that concern the inventory and revocation.
const (
	InventoryFull   Reason = "InventoryFull"
	RecordDenied    Reason = "RecordDenied"
	NotRecorded     Reason = "NotRecorded"
	AmbiguousSerial Reason = "AmbiguousSerial"
	Revoked         Reason = "Revoked"
	AlreadyRevoked  Reason = "AlreadyRevoked"
	Expired         Reason = "Expired"
	// CertificateRevoked is the Warning on a Certificate whose Secret holds a revoked certificate.
	CertificateRevoked Reason = "CertificateRevoked"
)
