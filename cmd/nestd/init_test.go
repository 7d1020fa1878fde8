package main

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"nestd/internal/config"
	"nestd/internal/infer"
)

func TestInitPrintsOnlyTheConfigOnStdout(t *testing.T) {
	var stdout, stderr bytes.Buffer
	command := initCommand()
	command.SetArgs([]string{"--key", "shop,Till No", "--id", "receipt", "--date-order", "DMY", "--decimal", "comma", "-"})
	command.SetIn(strings.NewReader("Sales\n\nshop;Till No;receipt;sold;weight\nA;1;r1;01.02.2026 10:00;1,250\nA;1;r2;01.02.2026 11:00;2,500\n"))
	command.SetOut(&stdout)
	command.SetErr(&stderr)
	if err := command.Execute(); err != nil {
		t.Fatal(err)
	}
	loaded, err := config.Parse("stdout", stdout.Bytes(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if p := loaded.Pipelines[0]; len(p.Key) != 2 || p.Time.Format != "%d.%m.%Y %H:%M" || !strings.Contains(stdout.String(), "weight: {type: FLOAT64, format: decimal_comma}") {
		t.Errorf("got\n%s", &stdout)
	}
	for _, want := range []string{"the header is on line 3", "id:     receipt", "2 events became 1 row and 0 dead letters"} {
		if !strings.Contains(stderr.String(), want) {
			t.Errorf("%q is not in\n%s", want, &stderr)
		}
	}
}

func TestAskDateOrder(t *testing.T) {
	if order, err := askDateOrder(strings.NewReader("what\n mdy\n"), io.Discard, "sold", "01/02/2026"); err != nil || order != infer.MonthFirst {
		t.Errorf("got %q, %v", order, err)
	}
	if _, err := askDateOrder(strings.NewReader(""), io.Discard, "sold", "01/02/2026"); err == nil {
		t.Error("no answer was taken for one")
	}
}
