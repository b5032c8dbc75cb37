package problem

// Suspect is the setting that a CA's refusal points to. It says to programs what the advice says to people.
type Suspect int

// The values of Suspect.
const (
	NoSuspect Suspect = iota
	SuspectSpentPassword
	SuspectPassword
	// SuspectPasswordOrSuite is a MAC that the CA could not verify, for a reason that it does not give.
	SuspectPasswordOrSuite
	SuspectSuite
	SuspectIterationCount
	SuspectRecipient
	SuspectProofOfPossession
	SuspectProfile
	// SuspectOperation is a type of request that the CA does not take, at least at this URL.
	SuspectOperation
	// SuspectOther has advice, which names no one setting.
	SuspectOther
)
