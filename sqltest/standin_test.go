package sqltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/rows"
	"nestd/internal/local/warehouse"
	"nestd/internal/sql"
	"nestd/proto/spec"
)

// standIn is the embedded services with the engine behind their queries, and hooks that make them misbehave.
type standIn struct {
	*local.Cloud
	endpoints gcp.Endpoints

	onRequest  func(proto.Message) // may change a gRPC request
	onResponse func(proto.Message) // may change a gRPC response
	// instead answers a unary gRPC call itself, unless it returns nil.
	instead func(request proto.Message) proto.Message
	onREST  func(body []byte) []byte
	onQuery func(*warehouse.Query) error
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{
		onRequest: func(proto.Message) {}, onResponse: func(proto.Message) {}, instead: func(proto.Message) proto.Message { return nil },
		onREST: func(body []byte) []byte { return body }, onQuery: func(*warehouse.Query) error { return nil },
	}
	m := &mirror{engine: newEngine(t), created: map[string]int64{}}
	var err error
	s.Cloud, err = local.Start(local.Options{BigQuery: warehouse.Options{Sink: m, Querier: func(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
		if err := s.onQuery(&q); err != nil {
			return warehouse.Result{}, err
		}
		return m.answer(s.BigQuery, q)
	}}})
	check(t, err)
	t.Cleanup(s.Close)
	t.Setenv("GCE_METADATA_HOST", s.GRPCAddr)
	address := s.serveGRPC(t)
	s.endpoints = gcp.Endpoints{PubSub: address, Storage: address, BigQuery: s.serveREST(t), Buckets: s.RESTURL}
	return s
}

func (s *standIn) serveGRPC(t *testing.T) (address string) {
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
			s.onRequest(request.(proto.Message))
			if answer := s.instead(request.(proto.Message)); answer != nil {
				return answer, nil
			}
			response, err := serve(ctx, request)
			if err == nil {
				s.onResponse(response.(proto.Message))
			}
			return response, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
			return serve(service, hookedStream{stream, s})
		}))
	s.PubSub.Register(server)
	s.BigQuery.Register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

type hookedStream struct {
	grpc.ServerStream
	hooks *standIn
}

func (h hookedStream) RecvMsg(request any) error {
	err := h.ServerStream.RecvMsg(request)
	if err == nil {
		h.hooks.onRequest(request.(proto.Message))
	}
	return err
}

func (h hookedStream) SendMsg(response any) error {
	h.hooks.onResponse(response.(proto.Message))
	return h.ServerStream.SendMsg(response)
}

func (s *standIn) serveREST(t *testing.T) (url string) {
	handler := s.BigQuery.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the handler refuses a short one
		r.Body = io.NopCloser(bytes.NewReader(s.onREST(body)))
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// mirror copies the embedded BigQuery's tables, views and rows into the engine, as queries come to need them.
type mirror struct {
	engine
	created map[string]int64 // the creation time of each table and view in the engine

	mu      sync.Mutex
	pending []warehouse.Batch
}

// Write implements warehouse.Sink.
func (m *mirror) Write(b warehouse.Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending = append(m.pending, b)
	return nil
}

// legacyFloat is how the tables API spells FLOAT64. To the engine it is a narrower type.
var legacyFloat = regexp.MustCompile(`\bFLOAT\b`)

func (m *mirror) catchUp(w *warehouse.Warehouse, query string) error {
	m.mu.Lock()
	batches := m.pending
	m.pending = nil
	m.mu.Unlock()
	var statements []string
	var table spec.Table
	for _, name := range w.Tables() {
		d := w.Table(name)
		table = spec.Table{Project: d.TableReference.ProjectId, Dataset: d.TableReference.DatasetId, Name: d.TableReference.TableId}
		switch {
		case m.created[name] == d.CreationTime || d.Type != "TABLE" && !strings.Contains(query, quoted(table)):
			continue
		case d.View != nil:
			statements = append(statements, "CREATE VIEW "+quoted(table)+" AS "+d.View.Query)
		case d.MaterializedView != nil:
			statements = append(statements, "CREATE VIEW "+quoted(table)+" AS "+d.MaterializedView.Query)
		default:
			statements = append(statements, "DROP TABLE IF EXISTS "+quoted(table), legacyFloat.ReplaceAllString(sql.CreateTable(table, d), "FLOAT64"))
		}
		m.created[name] = d.CreationTime
	}
	for _, b := range batches {
		table.Name = b.Table // there is one dataset
		for _, data := range b.Rows {
			var row rows.Value
			if err := b.Layout.Decode(data, &row); err != nil {
				return err
			}
			values := strings.ReplaceAll(strings.Join(fieldLiterals(b.Layout.Schema, &row, ""), ", "), "NaN AS", "IEEE_DIVIDE(0, 0) AS")
			statements = append(statements, "INSERT INTO "+quoted(table)+" VALUES ("+values+")")
		}
	}
	for _, statement := range statements {
		if _, err := m.db.Exec(statement); err != nil {
			return fmt.Errorf("%.300s: %w", statement, err)
		}
	}
	return nil
}

// answer gives every cell as text. The engine knows nothing of partitions or bills, so a dry run needs a filter
// on the day wherever a table requires one, and counts the bytes of its result.
func (m *mirror) answer(w *warehouse.Warehouse, q warehouse.Query) (result warehouse.Result, err error) {
	if err := m.catchUp(w, q.SQL); err != nil {
		return result, err
	}
	switch {
	case q.DryRun && strings.Contains(q.SQL, ".events") && !strings.Contains(q.SQL, "WHERE day = "):
		return result, errors.New("cannot query over the table without a filter over column day")
	case strings.HasPrefix(q.SQL, "MERGE"):
		m.merge(q.SQL, func() {})
		return result, nil
	case strings.HasPrefix(q.SQL, "CREATE"):
		_, err := m.db.Exec(q.SQL)
		return result, err
	}
	lines, err := m.try(q.SQL)
	if q.DryRun {
		result.Statistics.TotalBytesProcessed = int64(len(strings.Join(lines, "")))
		return result, err
	}
	for _, line := range lines {
		var cells []json.RawMessage
		err = errors.Join(err, json.Unmarshal([]byte(line), &cells))
		result.Schema = &bq.TableSchema{}
		var members []string
		for i, cell := range cells {
			result.Schema.Fields = append(result.Schema.Fields, &bq.TableFieldSchema{Name: fmt.Sprint("c", i), Type: "STRING"})
			if text := string(cell); text != "null" {
				members = append(members, fmt.Sprintf(`"c%d":"%s"`, i, strings.Trim(text, `"`)))
			}
		}
		result.Rows = append(result.Rows, json.RawMessage("{"+strings.Join(members, ",")+"}"))
	}
	return result, err
}
