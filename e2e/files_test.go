package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
)

func TestBackfillTakesEachKindOfFile(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(usual("{}"))
	type parquetEvent struct {
		ID   string `parquet:"id"`
		User string `parquet:"user"`
		Time string `parquet:"ts"`
		N    int64  `parquet:"n"`
	}
	var export bytes.Buffer
	w.must(parquet.Write(&export, []parquetEvent{{"e2", "u0", pastDay + "T12:00:00Z", 2}}))
	batch := base64.StdEncoding.EncodeToString(zstd.EncodeTo(nil, []byte(strings.Join(events(0, 2, 1), "\n"))))
	args := []string{"backfill", "--config", w.config, "--state", t.TempDir()}
	for name, content := range map[string]string{
		"pulled.json":    fmt.Sprintf(`[{"message": {"data": %q, "messageId": "1", "publishTime": "2026-01-01T00:00:00Z"}}]`, batch),
		"export.parquet": export.String(),
		"commas.csv":     fmt.Sprintf("id;user;ts;n\ne3;u0;%[1]s;3,0\ne4;u0;%[1]s;1.000\n", pastDay),
	} {
		path := filepath.Join(t.TempDir(), name)
		w.must(os.WriteFile(path, []byte(content), 0o600))
		args = append(args, path)
	}
	w.command(args...).start().wantExit(0)
	w.wantNumbers([]int{0, 1, 2, 3, 1000})
}
