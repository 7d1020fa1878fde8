package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"github.com/parquet-go/parquet-go"

	"nestd/internal/gcp"
)

// nodeFolder has the package.json of the Node tests. They are skipped until `npm install` has been run there.
const nodeFolder = "testdata/node"

// devServer is `nestd dev --serve`, ready for producers.
type devServer struct {
	*process
	addr string
}

func (w *world) serveDev(pipelines string) devServer {
	w.writeConfig(pipelines)
	p := w.command("dev", "--serve", "-c", w.config).start()
	w.await("the invitation", func() bool { return strings.Contains(p.stdout.String(), "Ctrl-C") })
	return devServer{p, regexp.MustCompile(`PUBSUB_EMULATOR_HOST=(\S+)`).FindStringSubmatch(p.stdout.String())[1]}
}

// produce runs another language's client, which may reach nothing but the server.
func (s devServer) produce(program string, args ...string) {
	s.w.Helper()
	cmd := exec.CommandContext(s.w.Context(), program, args...)
	cmd.Dir, cmd.Env = nodeFolder, []string{
		"PATH=" + os.Getenv("PATH"), "PUBSUB_EMULATOR_HOST=" + s.addr, "GOOGLE_CLOUD_PROJECT=acme",
		"GCE_METADATA_HOST=" + s.addr, "GCE_METADATA_IP=" + s.addr, "METADATA_SERVER_DETECTION=none",
		"PYTHONPATH=../python", "PYTHONDONTWRITEBYTECODE=1", "NO_GCE_CHECK=true",
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.w.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func (s devServer) stop() (report string) { return s.signal(os.Interrupt).wantExit(0).stdout.String() }

func needNode(t *testing.T) {
	if _, err := os.Stat(nodeFolder + "/node_modules"); err != nil {
		t.Skip("run npm install in e2e/" + nodeFolder)
	}
}

func TestNodeClientPublishesUnderSchemas(t *testing.T) {
	needNode(t)
	w := newWorld(t)
	names := []string{"avro_binary", "avro_json", "protobuf_binary", "protobuf_json"}
	var pipelines string
	for _, name := range names {
		pipelines += edit(pipeline(name, held), "n: INT64", "n: INT64, note: STRING")
	}
	s := w.serveDev(pipelines)
	s.produce("node", "schemas.js")
	s.stop()
	type item struct {
		ID   string `parquet:"id,optional"`
		N    int64  `parquet:"n,optional"`
		Note string `parquet:"note,optional"`
	}
	type nested struct {
		User  string `parquet:"user,optional"`
		Items []item `parquet:"items,list"`
	}
	for _, name := range names {
		var got []item
		for _, file := range s.parquet(name) {
			rows, err := parquet.ReadFile[nested](file)
			w.must(err)
			for _, r := range rows {
				w.wantText(r.User, "ann")
				got = append(got, r.Items...)
			}
		}
		if want := []item{{"e0", 0, ""}, {"e1", -7, name}}; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

// documented gives the code in docs/producers.md for a language, pointed at the usual topic.
func documented(w *world, language string) string {
	page, err := os.ReadFile("../docs/producers.md")
	w.must(err)
	code := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1]
	return strings.NewReplacer("my-project", "acme", "trips", "events").Replace(string(code))
}

func TestDocumentedProducers(t *testing.T) {
	t.Parallel()
	batch := "[" + strings.Join(events(0, 100, 3), ",") + "]"
	run := func(t *testing.T, produce func(*world, devServer)) {
		w := newWorld(t)
		s := w.serveDev(usual(held))
		produce(w, s)
		w.wantText(s.stop(), "100 read = 100 written")
	}
	t.Run("Go", func(t *testing.T) {
		run(t, func(w *world, s devServer) {
			source, err := os.ReadFile("producers_test.go")
			w.must(err)
			w.wantText(string(source), documented(w, "go"))
			client, err := pubsub.NewClient(t.Context(), "acme", gcp.Endpoints{PubSub: s.addr}.PubSubOptions()...)
			w.must(err)
			defer client.Close()
			publisher := client.Publisher("events")
			defer publisher.Stop()
			var events []json.RawMessage
			w.must(json.Unmarshal([]byte(batch), &events))
			w.must(publishBatch(t.Context(), publisher, events))
		})
	})
	t.Run("Node", func(t *testing.T) {
		needNode(t)
		run(t, func(w *world, s devServer) { s.produce("node", "-e", documented(w, "js")+"publishBatch("+batch+")") })
	})
	t.Run("Python", func(t *testing.T) {
		python, err := exec.LookPath("python3")
		if err != nil {
			t.Skip("install python3")
		}
		run(t, func(w *world, s devServer) {
			s.produce(python, "-c", documented(w, "python")+"publish_batch("+batch+")")
		})
	})
}

func publishBatch[Event any](ctx context.Context, publisher *pubsub.Publisher, events []Event) error {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	for _, event := range events {
		if err := json.NewEncoder(zipped).Encode(event); err != nil {
			return err
		}
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	_, err := publisher.Publish(ctx, &pubsub.Message{Data: data.Bytes()}).Get(ctx)
	return err
}
