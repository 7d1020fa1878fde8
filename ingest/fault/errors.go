package fault

import "fmt"

// RowErrors are BigQuery's reasons for refusing a whole append, by row index. Not every bad row need be listed.
// The reasons may quote values, so Error leaves them out.
type RowErrors map[int]string

func (e RowErrors) Error() string { return fmt.Sprintf("BigQuery rejected %d rows", len(e)) }

// Refusal is an append that BigQuery called invalid without blaming a row, the schema or the stream.
// The cause may be a bad row or an expired stream.
type Refusal struct {
	// Reason is BigQuery's text. It may quote a row, so Error leaves it out unless Shown is set.
	Reason string
	Shown  bool
}

func (e *Refusal) Error() string {
	if e.Shown {
		return "BigQuery refused the request: " + e.Reason
	}
	return "BigQuery refused the request; its reason may quote an event, and --show-refusals shows it"
}

// Unsent marks the failure of an append that never left this process.
type Unsent struct{ Err error }

func (e Unsent) Error() string { return e.Err.Error() }
func (e Unsent) Unwrap() error { return e.Err }

// Mismatch says that a resource exists but does not suit the config. Its text gives the fix.
type Mismatch string

func (e Mismatch) Error() string { return string(e) }

// Partial is an ack or a lease extension that failed for the listed messages, and succeeded for the others.
type Partial struct {
	AckIDs []string
	Err    error
}

func (e *Partial) Error() string { return e.Err.Error() }
func (e *Partial) Unwrap() error { return e.Err }

// As gives err another kind than its status code implies, for a caller that has found the real cause.
func As(kind Kind, err error) error { return &diagnosed{kind, err} }

type diagnosed struct {
	kind Kind
	err  error
}

func (e *diagnosed) Error() string { return e.err.Error() }
func (e *diagnosed) Unwrap() error { return e.err }
