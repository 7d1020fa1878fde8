package schema

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func folderOf(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestDefinitionHoldsItsImports(t *testing.T) {
	folder := folderOf(t, map[string]string{
		"acme/place.proto": `syntax = "proto3"; package acme; message Place { double lat = 1; }`,
		"acme/trip.proto": `syntax = "proto3"; package acme; import "acme/place.proto"; import "google/protobuf/timestamp.proto";
			message Other {} message Trip { Place from = 1; google.protobuf.Timestamp at = 2; }`,
	})
	for _, message := range []string{"Trip", "acme.Trip"} {
		definition, err := ReadFile(filepath.Join(folder, "acme/trip.proto"), message)
		if err != nil {
			t.Fatal(err)
		}
		s, err := Compile(definition)
		if err != nil || len(definition.Files) != 2 || s.Fields()[0].Fields[0].Name != "lat" {
			t.Errorf("got %+v, %v", definition, err)
		}
	}
}

func TestErrorsNameTheFix(t *testing.T) {
	folder := folderOf(t, map[string]string{
		"two.proto":    `syntax = "proto3"; message A {} message B {}`,
		"broken.proto": "syntax = \"proto3\";\nmessage A { int32 a }",
		"import.proto": `syntax = "proto3"; import "nestd-test/gone.proto"; message A {}`,
		"text.avsc":    `"string"`,
		"broken.avsc":  `{"type": "record"`,
	})
	for _, c := range [][3]string{
		{"two.proto", "", "name the one that is published: A, B"},
		{"two.proto", "C", `no message "C"; name one of A, B`},
		{"broken.proto", "", "broken.proto:2:"},
		{"import.proto", "", `cannot find the import "nestd-test/gone.proto"`},
		{"text.avsc", "", "not a record"},
		{"text.avsc", "A", "message is for Protobuf"},
		{"broken.avsc", "", "broken.avsc: not an Avro schema"},
	} {
		if _, err := ReadFile(filepath.Join(folder, c[0]), c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[2])
		}
	}
}
