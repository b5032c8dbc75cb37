package trial

import (
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// archive keeps each message byte for byte. Without a folder it keeps nothing.
type archive struct {
	folder string
	// exchange numbers the latest request.
	exchange int
	messages int
	holdsMAC bool
	// failure is the first. It does not stop a trial that has certificates to revoke.
	failure error
}

// openArchive goes on from the numbers of an earlier run.
func openArchive(folder string) (*archive, error) {
	a := &archive{folder: folder}
	if folder == "" {
		return a, nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf("--save: %w", err)
	}
	files, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("--save: %w", err)
	}
	for _, file := range files {
		var number int
		if _, err := fmt.Sscanf(file.Name(), "%da-", &number); err == nil {
			a.exchange = max(a.exchange, number)
		}
	}
	return a, nil
}

func (a *archive) saveRequest(message *pkicmp.Message) {
	a.exchange++
	a.saveMessage('a', message)
}

func (a *archive) saveResponse(message *pkicmp.Message) { a.saveMessage('b', message) }

func (a *archive) saveMessage(side rune, message *pkicmp.Message) {
	a.messages, a.holdsMAC = a.messages+1, a.holdsMAC || message.ProtectionKind() == pkicmp.MACProtected
	a.save(fmt.Sprintf("%03d%c-%s.der", a.exchange, side, message.Body.Type()), message.Raw)
}

func (a *archive) saveCertificate(der []byte) {
	a.save(fmt.Sprintf("%03db-certificate.pem", a.exchange), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func (a *archive) save(name string, data []byte) {
	if a.folder == "" {
		return
	}
	file, err := os.OpenFile(filepath.Join(a.folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = file.Write(data)
		err = errors.Join(err, file.Close())
	}
	a.failure = cmp.Or(a.failure, err)
}

func (a *archive) report(report *check.Report) {
	if a.folder == "" {
		return
	}
	finding := check.Finding{Area: check.Save, Result: check.Pass, Detail: fmt.Sprintf("%d messages are in %s, for kubectl cmp decode", a.messages, a.folder)}
	if a.failure != nil {
		finding.Result, finding.Detail = check.Fail, "not every message is saved: "+a.failure.Error()
	}
	if a.holdsMAC {
		finding.Detail += ". Their MACs let the password be guessed offline, so give the files only to someone who may know it"
	}
	report.Add(finding)
}
