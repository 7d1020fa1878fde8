package warehouse

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/local/rows"
)

func encodeObjects(schema *rows.Column, objects []json.RawMessage) (checked, error) {
	loader, err := rows.NewLoader(schema)
	if err != nil {
		return checked{}, invalid(err.Error())
	}
	good := checked{layout: loader.Layout}
	var row rows.Value
	for i, object := range objects {
		data, err := loader.Encode(object)
		if err == nil {
			err = loader.Decode(data, &row)
		}
		if err != nil {
			return checked{}, invalid(fmt.Sprintf("Error while reading data, error message: JSON parsing error in row %d: %v", i+1, err))
		}
		good.add(data, &row)
	}
	return good, nil
}

func (runner *jobRunner) load(config *bq.JobConfigurationLoad, media io.Reader) (*bq.JobStatistics3, error) {
	switch {
	case config.DestinationTable == nil:
		return nil, invalid("Required parameter is missing: destinationTable")
	case config.SourceFormat != "NEWLINE_DELIMITED_JSON" || cmp.Or(config.WriteDisposition, "WRITE_APPEND") != "WRITE_APPEND":
		return nil, invalid("The embedded BigQuery loads only NEWLINE_DELIMITED_JSON, with WRITE_APPEND")
	case runner.faults.current().denies(TablesUpdateData), runner.faults.current().loadsDenied:
		return nil, denied(TablesUpdateData)
	}
	data, err := readMedia(media)
	if err != nil {
		return nil, invalid("Error while reading data: " + err.Error())
	}
	var objects []json.RawMessage
	for line := range bytes.Lines(data) {
		if len(bytes.TrimSpace(line)) > 0 {
			objects = append(objects, line)
		}
	}
	if config.Schema != nil && config.CreateDisposition != "CREATE_NEVER" {
		err := runner.db.CreateTable(&bq.Table{
			TableReference: config.DestinationTable, Schema: config.Schema,
			TimePartitioning: config.TimePartitioning, Clustering: config.Clustering,
		})
		if err != nil && status.Code(err) != codes.AlreadyExists {
			return nil, err
		}
	}
	size, err := runner.db.insert(tableName(config.DestinationTable), objects)
	if err != nil {
		return nil, err
	}
	return &bq.JobStatistics3{InputFiles: 1, InputFileBytes: int64(len(data)), OutputRows: size.Rows, OutputBytes: size.LogicalBytes}, nil
}

// readMedia unpacks gzip, which the service recognises by its first bytes.
func readMedia(media io.Reader) ([]byte, error) {
	buffered := bufio.NewReader(media)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return io.ReadAll(buffered)
	}
	unpacked, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unpacked)
}
