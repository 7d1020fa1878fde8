package e2e

import (
	"flag"
	"log"
	"os"
	"testing"

	"go.uber.org/goleak"
)

// scratch outlives single tests.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "nestd-e2e-"); err != nil {
		log.Fatal(err)
	}
	// The tests mostly wait, so many can share a core. The command line still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	if err := os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1"); err != nil {
		log.Fatal(err)
	}
	// Google's clients, with which a test compares nestd, leave these goroutines waiting on timers.
	pinger := goleak.IgnoreAnyFunction("cloud.google.com/go/pubsub/v2.(*messageIterator).streamKeepAliveHandler")
	sleeper := goleak.IgnoreAnyFunction("cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1")
	goleak.VerifyTestMain(m, pinger, sleeper, goleak.IgnoreCurrent(), goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(scratch)
		os.Exit(code)
	}))
}
