// Package cluster_test installs the packaged chart and its image, with real pods, on the cluster
// in KUBECONFIG. It does nothing unless it is given a chart, as `make e2e-cluster` does.
package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

var (
	chartFlag         = flag.String("chart", "", "the packaged chart")
	manifestFlag      = flag.String("manifest", "", "the same as a single manifest")
	previousChartFlag = flag.String("previous-chart", "", "the chart's folder at the latest release")
	previousImageFlag = flag.String("previous-image", "", "that release's image, as REPOSITORY:TAG")
	moveKubeletFlag   = flag.String("move-kubelet", "", "a program that has the only node's kubelet bootstrap anew; see docs/development.md")
	caHostFlag        = flag.String("ca-host", "", "an address of this machine that pods can reach, for the test CA")
	localCertManager  = flag.Bool("local-cert-manager", false, "run cert-manager as local processes, for an API server on this machine")
)

var (
	cluster  *sandbox.Cluster
	kube     client.Client
	chart    string // a copy outside the checkout
	ca       *testca.CA
	caServer *testca.Server
)

// ourCRDs lists those that the cluster has.
func ourCRDs(ctx context.Context) ([]string, error) {
	all, err := cluster.Kubectl(ctx, "", "get", "crds", "--output=name")
	return slices.DeleteFunc(strings.Fields(all), func(name string) bool { return !strings.HasSuffix(name, "."+v1alpha1.Group) }), err
}

func TestMain(m *testing.M) {
	flag.Parse()
	if *chartFlag == "" {
		fmt.Println("skipping: this suite changes the cluster in KUBECONFIG, so only `make e2e-cluster` runs it")
		return
	}
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) error {
	if *caHostFlag == "" {
		return errors.New("set CA_HOST to an address of this machine that the cluster's pods can reach")
	}
	dir, err := os.MkdirTemp("", "cmp-cluster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	archive, err := os.ReadFile(*chartFlag)
	if err != nil {
		return err
	}
	chart = filepath.Join(dir, filepath.Base(*chartFlag))
	if err := os.WriteFile(chart, archive, 0o600); err != nil {
		return err
	}

	if err := connect(dir); err != nil {
		return err
	}
	defer cluster.Stop()
	if err := prepare(ctx); err != nil {
		return err
	}

	ca = testca.New(testca.Options{})
	if caServer, err = ca.Serve(net.JoinHostPort(*caHostFlag, "0"), testca.HTTP); err != nil {
		return err
	}
	defer caServer.Close()
	m.Run()
	return nil
}

func connect(dir string) (err error) {
	ctrllog.SetLogger(logr.Discard())
	if cluster, err = sandbox.Connect(cmp.Or(os.Getenv("KUBECONFIG"), clientcmd.RecommendedHomeFile), dir); err != nil {
		return err
	}
	if err := errors.Join(cmapi.AddToScheme(scheme.Scheme), v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	cluster.Config.WarningHandler = rest.NoWarnings{}
	kube, err = client.New(cluster.Config, client.Options{})
	return err
}

func prepare(ctx context.Context) error {
	found, err := ourCRDs(ctx)
	if err != nil {
		return err
	}
	if len(found) > 0 {
		return errors.New("this cluster already has cmp-issuer's CRDs, and the suite would delete them with every issuer: use another cluster")
	}
	if *localCertManager {
		_, err = cluster.StartCertManager(ctx)
		return err
	}
	if _, err := cluster.Kubectl(ctx, "", "get", "crd/certificates.cert-manager.io"); err != nil {
		return fmt.Errorf("install cert-manager in the namespace cert-manager first: %w", err)
	}
	return nil
}
