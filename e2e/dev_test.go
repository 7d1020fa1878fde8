package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"

	"nestd/internal/gcp"
)

func (p *process) parquet(table string) []string {
	paths, err := filepath.Glob(filepath.Join(p.Dir, "nestd-out", table, "*", "*.parquet"))
	p.w.must(err)
	return paths
}

func (w *world) writeEvents(bodies ...string) string {
	path := filepath.Join(filepath.Dir(w.config), "events.jsonl")
	w.must(os.WriteFile(path, []byte(strings.Join(bodies, "\n")), 0o600))
	return path
}

func TestDevNeedsNothingAndIgnoresTheEnvironmentsServices(t *testing.T) {
	w := newWorld(t)
	p := w.command("dev")
	p.Env = append(p.Env, "GOOGLE_APPLICATION_CREDENTIALS=missing.json", "K_SERVICE=nestd", "HTTP_PROXY="+w.cloud.RESTURL, "HTTPS_PROXY="+w.cloud.RESTURL)
	p.start().wantExit(0)
	w.wantText(p.stdout.String(), "taxi_id: ", "logical bytes", "20,000 read = 20,000 written", "duckdb -c")
	if len(p.parquet("taxi_trips")) != 1 || len(w.bq.Tables()) > 0 {
		t.Errorf("it wrote %q, and made %q elsewhere", p.parquet("taxi_trips"), w.bq.Tables())
	}
}

func TestDevTakesAnyStateAndChoosesAmongPipelines(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.writeConfig(usual(quick) + pipeline("other", quick))
		file := w.writeEvents(events(0, 30, 3)...)
		w.wantText(w.command("dev", "-c", w.config, file).start().wantExit(1).stderr.String(), "--pipeline")
		p := w.command("dev", "-c", w.config, "--pipeline", "other", file)
		p.Env = append(p.Env, "K_SERVICE=nestd")
		p.start().wantExit(0)
		if _, err := os.Stat(w.state); err == nil || len(p.parquet("other")) != 1 || len(p.parquet("events")) != 0 {
			w.Errorf("the config's state: %v; the output: %q", err, p.parquet("*"))
		}
	})
}

func TestDevProposesAConfigForAFileButNotForAPipe(t *testing.T) {
	w := newWorld(t)
	p := w.command("dev", w.writeEvents(events(0, 300, 3)...)).start().wantExit(0)
	w.wantText(p.stdout.String(), "300 read = 300 written")
	w.wantText(w.command("dev", "-").start().wantExit(1).stderr.String(), "nestd init")
}

func TestDevServesProducersAsItSays(t *testing.T) {
	w := newWorld(t).stateless()
	w.writeConfig(usual(held))
	p := w.command("dev", "--serve", "-c", w.config).start()
	w.await("the invitation", func() bool { return strings.Contains(p.stdout.String(), "Ctrl-C") })
	printed := func(pattern string) string {
		return regexp.MustCompile(pattern).FindStringSubmatch(p.stdout.String())[1]
	}
	w.wantText(p.stdout.String(), "the first row is due")

	client, err := pubsub.NewClient(t.Context(), "acme", gcp.Endpoints{PubSub: printed(`PUBSUB_EMULATOR_HOST=(127\.0\.0\.1:\d+)`)}.PubSubOptions()...)
	w.must(err)
	defer client.Close()
	publisher := client.Publisher(printed(`Topic (\S+)`))
	defer publisher.Stop()
	publish := func(body string) {
		_, err := publisher.Publish(t.Context(), &pubsub.Message{Data: []byte(body)}).Get(t.Context())
		w.must(err)
	}
	publish(eventOn("1999-01-01", 0, "ann"))
	w.writeConfig(usual("{grace: 50ms}"))
	w.await("a row, under the reloaded rule", func() bool { return len(p.parquet("events")) == 1 })

	page, err := http.Get(printed(`status page is at (http://127\.0\.0\.1\S+)`) + "metrics")
	w.must(err)
	defer page.Body.Close()
	metrics, err := io.ReadAll(page.Body)
	w.must(err)
	w.wantText(string(metrics), `pipeline="events"`)

	want := "2 read = 2 written"
	if _, err := exec.LookPath("curl"); err == nil {
		for range 2 { // each is a new event
			curl := exec.CommandContext(t.Context(), "sh", "-c", printed(`(curl .*)`))
			curl.Env = []string{"PATH=" + os.Getenv("PATH")}
			answer, err := curl.Output()
			w.must(err)
			w.wantText(string(answer), "messageIds")
		}
		want = "4 read = 4 written"
	}
	publish(eventOn(openDay, 1, "ann"))
	w.wantText(p.signal(os.Interrupt).wantExit(0).stdout.String(), want)
	if len(p.parquet("events")) < 2 {
		t.Errorf("the output is %q", p.parquet("events"))
	}
}
