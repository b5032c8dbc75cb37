package sandbox

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	certificate, key, err := loopbackCertificate()
	if err != nil {
		return err
	}
	token := rand.Text()
	file := func(name string) string { return filepath.Join(s.Dir, "apiserver", name) }
	if err := os.MkdirAll(file(""), 0o700); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"tls.crt":       certificate,
		"tls.key":       key,
		"client-ca.crt": slices.Concat(certificate, s.options.ClientCAs),
		"tokens.csv":    []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(file(name), content, 0o600); err != nil {
			return err
		}
	}

	etcdAddress, address := freeAddress(), freeAddress()
	s.EtcdAddress = etcdAddress
	kubeconfig := filepath.Join(s.Dir, "kubeconfig")
	admin := &rest.Config{Host: "https://" + address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	if err := WriteKubeconfig(kubeconfig, admin, metav1.NamespaceDefault); err != nil {
		return err
	}
	if err := s.connect(kubeconfig); err != nil {
		return err
	}

	etcd, err := s.launch("etcd", "thirdparty", []string{"etcd", filepath.Join(s.Dir, "etcd"), etcdAddress, freeAddress()}, nil)
	if err != nil {
		return err
	}
	if err := etcd.await(ctx, httpOK("http://"+etcdAddress+"/readyz")); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	apiServer, err := s.launch("kube-apiserver", "kube-apiserver", append([]string{
		"--etcd-servers=http://" + etcdAddress,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + port,
		"--endpoint-reconciler-type=none", // it refuses a loopback address
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + file("tls.crt"),
		"--tls-private-key-file=" + file("tls.key"),
		"--client-ca-file=" + file("client-ca.crt"),
		"--token-auth-file=" + file("tokens.csv"),
		"--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + file("tls.key"),
		"--service-account-signing-key-file=" + file("tls.key"),
	}, s.options.APIServerArgs...), nil)
	if err != nil {
		return err
	}
	return apiServer.await(ctx, func(ctx context.Context) error {
		return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (s *Sandbox) startControllerManager(ctx context.Context) error {
	manager, err := s.launch("kube-controller-manager", "kube-controller-manager", []string{
		"--kubeconfig=" + s.Kubeconfig,
		"--controllers=garbage-collector-controller,namespace-controller,serviceaccount-controller,clusterrole-aggregation-controller",
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	}, nil)
	if err != nil {
		return err
	}
	return manager.await(ctx, func(ctx context.Context) error {
		admin, err := s.client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		if err != nil {
			return err
		}
		// Only view grants this, and it reaches admin through edit: the last step of aggregation.
		for _, rule := range admin.Rules {
			if slices.Contains(rule.Resources, "namespaces") {
				return nil
			}
		}
		return errors.New("the admin ClusterRole is not aggregated yet")
	})
}

func loopbackCertificate() (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "sandbox"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(tokenLifetime),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM, err
}
