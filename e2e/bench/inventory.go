package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

func withInventory(l *lab) {
	ca, n := l.serveCA(testca.ECDSA, testca.HTTP), *requests
	ca.Configure(func(b *testca.Behavior) { b.RevokeUnderMAC = true })
	plain, recorded := l.tenants(1, ca), l.tenants(1, ca, harness.Inventory)
	l.warmUp(plain)
	out := newTable("a message\twithout\twith an inventory\tkept\tcontroller CPU")
	for _, latency := range []time.Duration{0, 50 * time.Millisecond} {
		ca.Configure(func(b *testca.Behavior) { b.Latency = latency })
		batchIn := func(tenant []string) func() result {
			return func() result {
				l.clear(plain, recorded)
				must(l.Client.DeleteAllOf(l.ctx, &v1alpha1.IssuedCertificate{}, client.InNamespace(recorded[0])))
				return l.batch(n, tenant)
			}
		}
		pairs := compare(batchIn(recorded), batchIn(plain))
		with, without := pairs.median().subject, pairs.median().baseline
		out.row("%v\t%.0f/s\t%.0f/s\t%s\t%.1f ms to %.1f ms", latency, without.rate, with.rate, pairs, without.cpu.signer, with.cpu.signer)
	}
	out.print()

	ca.Configure(func(b *testca.Behavior) { b.Latency = 0 })
	leaked := l.tenants(1, ca, harness.Inventory)
	l.batch(n, leaked)
	var list v1alpha1.IssuedCertificateList
	must(l.Client.List(l.ctx, &list, client.InNamespace(leaked[0])))
	l.each(n, func(i int) error {
		revocation := &v1alpha1.CMPRevocation{Spec: v1alpha1.RevocationSpec{SerialNumber: list.Items[i].Spec.SerialNumber}}
		revocation.Namespace, revocation.Name = leaked[0], list.Items[i].Name
		return l.Client.Create(l.ctx, revocation)
	})
	isRevoked := func(r *v1alpha1.CMPRevocation) bool {
		return meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionRevoked)
	}
	first, last := awaitObjects(l, &v1alpha1.CMPRevocationList{}, 1, isRevoked), awaitObjects(l, &v1alpha1.CMPRevocationList{}, n, isRevoked)
	must(l.Controller.Start(l.ctx))
	out = newTable("CMPRevocations\trate")
	out.row("%d\t%.0f/s", n, float64(n)/last().Sub(first()).Seconds())
	out.print()
}

func manyRecords(l *lab) {
	const namespaces = 100
	n := 100 * *requests
	tenants := l.tenants(namespaces, l.serveCA(testca.ECDSA, testca.HTTP), harness.Revoking("", v1alpha1.CaseUndelivered, v1alpha1.CaseReplaced))
	l.batch(1, tenants)
	last := l.copyRecord(n-1, tenants)

	// A revocation is served only once the controller has listed every record.
	revocation := &v1alpha1.CMPRevocation{Spec: v1alpha1.RevocationSpec{SerialNumber: last.Spec.SerialNumber}}
	revocation.Namespace, revocation.Name = last.Namespace, "expired"
	served := awaitObjects(l, &v1alpha1.CMPRevocationList{}, 1, func(r *v1alpha1.CMPRevocation) bool { return r.Status.Phase == v1alpha1.RevocationExpired })
	must(l.Client.Create(l.ctx, revocation))
	began := time.Now()
	must(l.Controller.Start(l.ctx))
	listed := served().Sub(began)
	time.Sleep(3 * time.Second) // For the issuers' status.
	l.settle()

	const idle = 70 * time.Second // It includes a search for records to delete.
	before, spent := l.countWrites(), cpuOf(l.Controller.PID())
	time.Sleep(idle)
	made, spent := l.countWrites().since(before), cpuOf(l.Controller.PID())-spent
	out := newTable(fmt.Sprintf("records\tlisted after a start\tpeak memory\twrites in %v idle\tCPU in that time\tkubectl cmp list -A -o csv", idle))
	began = time.Now()
	csv, err := l.Command(l.ctx, "kubectl-cmp", "list", "--all-namespaces", "--output=csv").Output()
	must(err)
	if rows := bytes.Count(csv, []byte("\n")) - 1; rows != n {
		must(fmt.Errorf("kubectl cmp list shows %d of %d records", rows, n))
	}
	out.row("%d\t%.1f s\t%.0f MiB\t%.0f\t%.0f ms\t%.1f s", n, listed.Seconds(), peakMiB(l.Controller.PID()),
		made.transactions+made.requests+made.issuers+made.events+made.inventory, spent, time.Since(began).Seconds())
	out.print()
}

// copyRecord stores n variations of the one record that there is, each of a Certificate of its own, and returns the
// last, which has expired. They go straight into etcd, since the API server would take minutes.
func (l *lab) copyRecord(n int, namespaces []string) (record *v1alpha1.IssuedCertificate) {
	const prefix, perTransaction = "/registry/" + v1alpha1.Group + "/issuedcertificates/", 100
	store, err := etcd.New(etcd.Config{Endpoints: []string{l.EtcdAddress}, Context: l.ctx})
	must(err)
	defer store.Close()
	stored, err := store.Get(l.ctx, prefix, etcd.WithPrefix())
	must(err)
	must(json.Unmarshal(stored.Kvs[0].Value, &record))

	var puts []etcd.Op
	for i := range n {
		spec, name, random := &record.Spec, fmt.Sprint("certificate-", i), make([]byte, 20)
		_, _ = rand.Read(random)
		spec.SerialNumber, spec.Fingerprint = fmt.Sprintf("7F%X", random[1:]), inventory.Fingerprint(random)
		spec.Namespace, spec.RequestRef.Name, spec.RequestRef.UID = namespaces[i%len(namespaces)], name+"-1", uuid.NewUUID()
		spec.Certificate = &v1alpha1.CertificateRef{Name: name, UID: uuid.NewUUID(), Revision: 1, SecretName: name + "-tls"}
		record.Namespace, record.Name, record.UID = spec.Namespace, inventory.Name(spec.SerialNumber, spec.Fingerprint), uuid.NewUUID()
		if record.Labels[v1alpha1.NamespaceLabel] = spec.Namespace; i == n-1 {
			spec.NotAfter = spec.NotBefore
		}
		encoded, err := json.Marshal(record)
		must(err)
		if puts = append(puts, etcd.OpPut(prefix+record.Namespace+"/"+record.Name, string(encoded))); len(puts) == perTransaction || i == n-1 {
			_, err = store.Txn(l.ctx).Then(puts...).Commit()
			must(err)
			puts = nil
		}
	}
	// This version is served from the API server's cache, so it is found once that has caught up.
	for l.Client.Get(l.ctx, client.ObjectKeyFromObject(record), &v1alpha1.IssuedCertificate{}, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}) != nil {
		must(l.ctx.Err())
		time.Sleep(time.Second)
	}
	return record
}
