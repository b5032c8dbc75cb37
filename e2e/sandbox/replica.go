package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
)

const (
	controllerComponent = "controller"
	webhookComponent    = "webhook"
)

// Replica stands in for one pod of a Deployment of the chart. It keeps its addresses and its log
// across restarts. Kill may be called from any goroutine, also during Start.
type Replica struct {
	// HealthAddress and MetricsAddress are host:port.
	HealthAddress, MetricsAddress string

	sandbox         *Sandbox
	name, component string
	webhookAddress  string

	mu      sync.Mutex
	process *process
	pod     pod           // what the process was started from
	options []StartOption // and how
}

// StartOption changes one start of a replica.
type StartOption func(*overrides)

type overrides struct {
	program     string
	args, env   []string
	apiServer   string
	apiServerCA []byte

	withoutChartArgs bool
}

// WithProgram runs the cmp-issuer binary at this path, such as one from [BuildCommit].
func WithProgram(path string) StartOption {
	return func(o *overrides) { o.program = path }
}

// WithArgs adds arguments after all others. Of a repeated flag, the last wins.
func WithArgs(args ...string) StartOption {
	return func(o *overrides) { o.args = append(o.args, args...) }
}

// WithoutChartArgs leaves out the Deployment's arguments after the command, which a former release may not know.
func WithoutChartArgs() StartOption {
	return func(o *overrides) { o.withoutChartArgs = true }
}

// WithEnv adds NAME=value pairs to the environment.
func WithEnv(env ...string) StartOption {
	return func(o *overrides) { o.env = append(o.env, env...) }
}

// WithAPIServer has the replica reach the API server at another URL, trusting this PEM.
func WithAPIServer(url string, ca []byte) StartOption {
	return func(o *overrides) { o.apiServer, o.apiServerCA = url, ca }
}

// Through has the replica reach the API server through the proxy.
func Through(proxy *Proxy) StartOption { return WithAPIServer(proxy.URL, proxy.CA) }

func (s *Sandbox) addReplica(component string) *Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Replica{
		HealthAddress: freeAddress(), MetricsAddress: freeAddress(), webhookAddress: freeAddress(),
		sandbox: s, name: component, component: component,
	}
	if slices.ContainsFunc(s.replicas, func(other *Replica) bool { return other.component == component }) {
		r.name = fmt.Sprintf("%s-%d", component, len(s.replicas))
	}
	s.replicas = append(s.replicas, r)
	return r
}

// NewReplica returns a further replica of the same Deployment, not yet started.
// Admission requests go only to the first replica of the webhook.
func (r *Replica) NewReplica() *Replica { return r.sandbox.addReplica(r.component) }

// Start runs the Deployment's container and waits for its readiness probe.
func (r *Replica) Start(ctx context.Context, options ...StartOption) error {
	pod, err := r.sandbox.podOf(ctx, r.component, r.name)
	if err != nil {
		return err
	}
	o := overrides{program: "cmp-issuer"}
	for _, option := range options {
		option(&o)
	}
	if o.withoutChartArgs {
		pod.args = pod.args[:1]
	}
	config, err := r.sandbox.ServiceAccountConfig(ctx, Namespace, pod.serviceAccount)
	if err != nil {
		return err
	}
	if o.apiServer != "" {
		config.Host, config.CAData = o.apiServer, o.apiServerCA
	}
	kubeconfig := filepath.Join(r.sandbox.Dir, "accounts", r.name)
	if err := WriteKubeconfig(kubeconfig, config, Namespace); err != nil {
		return err
	}

	r.mu.Lock()
	if r.process.running() {
		r.mu.Unlock()
		return fmt.Errorf("%s is running already: Kill or Terminate it first", r.name)
	}
	process, err := r.sandbox.launch(r.name, o.program,
		slices.Concat(pod.args, r.localArgs(), o.args),
		slices.Concat(pod.env, []string{"KUBECONFIG=" + kubeconfig}, o.env))
	r.process, r.pod, r.options = process, pod, options
	r.mu.Unlock()
	if err != nil {
		return err
	}
	return process.await(ctx, httpOK("http://"+r.HealthAddress+pod.readinessPath))
}

func (r *Replica) localArgs() []string {
	args := []string{"--health-address=" + r.HealthAddress, "--metrics-address=" + r.MetricsAddress}
	if r.component == webhookComponent {
		return append(args, "--listen-address="+r.webhookAddress, "--dns-names=localhost", "--shutdown-delay=0")
	}
	return append(args, r.sandbox.options.ControllerArgs...)
}

// Restart terminates the replica if it is running, and starts it with these options.
func (r *Replica) Restart(ctx context.Context, options ...StartOption) error {
	if err := r.Terminate(ctx); err != nil {
		return err
	}
	return r.Start(ctx, options...)
}

func (r *Replica) restartIfChanged(ctx context.Context) error {
	r.mu.Lock()
	running, former, options := r.process.running(), r.pod, r.options
	r.mu.Unlock()
	if !running {
		return nil
	}
	pod, err := r.sandbox.podOf(ctx, r.component, r.name)
	if err != nil || pod.equal(former) {
		return err
	}
	return r.Restart(ctx, options...)
}

// Kill sends SIGKILL and waits for the process to end. A leader's Lease is left to expire.
func (r *Replica) Kill() { r.current().kill() }

// Terminate sends SIGTERM and waits. It fails unless the process exits with status 0.
func (r *Replica) Terminate(ctx context.Context) error { return r.current().terminate(ctx) }

// Running reports whether the process is alive.
func (r *Replica) Running() bool { return r.current().running() }

// PID returns the process's ID, or 0 when it is not running.
func (r *Replica) PID() int {
	if p := r.current(); p.running() {
		return p.cmd.Process.Pid
	}
	return 0
}

// LogPath is the file that holds the output of every run of this replica.
func (r *Replica) LogPath() string { return r.sandbox.logPath(r.name) }

// ServiceAccount names the account, in Namespace, that the replica last ran under.
func (r *Replica) ServiceAccount() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pod.serviceAccount
}

func (r *Replica) current() *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process
}
