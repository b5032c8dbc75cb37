// Command bench measures cmp-issuer in a sandbox, beside a floor that does nothing but the API
// writes. Compare figures within one run only.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
)

type scenario struct {
	name, title string
	run         func(*lab)
}

var scenarios = []scenario{
	{"floor", "P10CR against the floor and one worker", againstFloor},
	{"peer", "Whole Certificates against cert-manager's CA issuer", againstCAIssuer},
	{"trouble", "A minute of trouble", costOfTrouble},
	{"operations", "Operations, on requests that cert-manager made", operations},
	{"variants", "Keys, protection, transport and request kinds", variants},
	{"inventory", "With an inventory", withInventory},
	{"records", "100,000 records", manyRecords},
	{"idle", "One request on an idle system", idleLatency},
	{"hung", "Beside a hung CA", besideHungCA},
	{"fleet", "500 namespaces with an issuer each", fleet},
	{"queue", "Behind another namespace's queue", behindQueue},
	{"tenant", "Beside a tenant who does everything at once", besideTenant},
}

var (
	only     = flag.String("only", "", "comma-separated scenarios to run: floor, peer, trouble, operations, variants, inventory, records, idle, hung, fleet, queue, tenant")
	requests = flag.Int("n", 1000, "requests in a batch")
	rounds   = flag.Int("rounds", 5, "pairs of batches in each comparison")
	profiles = flag.String("profiles", "", "a folder for a CPU profile of the controller in each batch")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if flag.Arg(0) == floorArgument {
		if err := beFloor(ctx, flag.Arg(1)); err != nil {
			exit(err)
		}
		return
	}
	ran := false
	for _, s := range scenarios {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), s.name) {
			continue
		}
		ran = true
		fmt.Printf("\n%s\n", s.title)
		if err := runInLab(ctx, s.run); err != nil {
			exit(err)
		}
	}
	if !ran {
		exit(fmt.Errorf("no scenario is called %q; see -help", *only))
	}
}

func exit(err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(1)
}

// table prints aligned columns when it is flushed.
type table struct{ *tabwriter.Writer }

func newTable(header string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row("%s", header)
	return t
}

func (t table) row(format string, args ...any) { fmt.Fprintf(t, "  "+format+"\n", args...) }

func (t table) print() { _ = t.Flush() }
