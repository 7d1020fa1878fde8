package warehouse

import (
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Permissions that calls need.
const (
	DatasetsCreate   = "bigquery.datasets.create"
	DatasetsGet      = "bigquery.datasets.get"
	DatasetsDelete   = "bigquery.datasets.delete"
	TablesCreate     = "bigquery.tables.create"
	TablesGet        = "bigquery.tables.get"
	TablesUpdate     = "bigquery.tables.update"
	TablesDelete     = "bigquery.tables.delete"
	TablesGetData    = "bigquery.tables.getData"
	TablesUpdateData = "bigquery.tables.updateData"
	JobsCreate       = "bigquery.jobs.create"
)

var errDown = status.Error(codes.Unavailable, "The service is currently unavailable.")

// Append describes an append that has just arrived.
type Append struct {
	Table  string
	Stream string
	Offset int64 // -1 if it has none
	Rows   int
}

// Action is what becomes of an append.
type Action int

const (
	Proceed           Action = iota
	BreakBeforeCommit        // end the connection; nothing is written
	CommitThenBreak          // write, and end the connection instead of answering
	Fail                     // answer with an error in band; the connection lives
	CommitLate               // end the connection, and write later if the offset still fits
	NeverAnswer              // write nothing, and answer nothing more on this connection
	CommitSilently           // write, and answer nothing more on this connection
)

// Fault is a hook's choice for one append. The zero Fault lets it proceed.
type Fault struct {
	Action Action
	// Err is the status to break or fail with: by default UNAVAILABLE, and INTERNAL for Fail.
	Err error
	// At releases a CommitLate: time.After(d), or a channel to close.
	At <-chan time.Time
}

// faults is copied under the lock, so that hooks run outside it and may call the warehouse.
type faults struct {
	down         bool
	deniedAll    bool
	denied       []string
	lag          time.Duration
	maxRowErrors int
	noRowErrors  bool
	onAppend     func(Append) Fault
	onCall       func(method string) error
	reject       func(table string, row json.RawMessage) bool
}

func (f faults) denies(permission string) bool {
	return permission != "" && f.deniedAll || slices.Contains(f.denied, permission)
}

func (w *Warehouse) currentFaults() faults {
	defer w.lock()()
	return w.faults
}

// admit decides whether a call is served at all.
func (w *Warehouse) admit(method, permission string) error {
	switch f := w.currentFaults(); {
	case f.down:
		return errDown
	case f.denies(permission):
		return denied(permission)
	case f.onCall != nil:
		return f.onCall(method)
	}
	return nil
}

func denied(permission string) error {
	return status.Errorf(codes.PermissionDenied, "Access Denied: Permission %s denied on the resource (or it may not exist).", permission)
}

// OnAppend has hook choose the fate of each append, or with nil lets all proceed. Connections call it concurrently.
func (w *Warehouse) OnAppend(hook func(Append) Fault) {
	defer w.lock()()
	w.faults.onAppend = hook
}

// OnCall fails each call for which hook gives a status error; REST calls get its HTTP form.
// Methods are named as Google names them: "CreateWriteStream", "tables.patch", "jobs.insert".
func (w *Warehouse) OnCall(hook func(method string) error) {
	defer w.lock()()
	w.faults.onCall = hook
}

// RejectRows makes a row error of each appended row for which reject is true; nil rejects none.
func (w *Warehouse) RejectRows(reject func(table string, row json.RawMessage) bool) {
	defer w.lock()()
	w.faults.reject = reject
}

// LimitRowErrors lists only the first n bad rows of an append; zero lists all.
func (w *Warehouse) LimitRowErrors(n int) {
	defer w.lock()()
	w.faults.maxRowErrors = n
}

// OmitRowErrors refuses an append that has a bad row without listing any row, as the service sometimes does.
func (w *Warehouse) OmitRowErrors() {
	defer w.lock()()
	w.faults.noRowErrors = true
}

// SetLag hides the tables and columns made from now on from the Write API for a while.
func (w *Warehouse) SetLag(lag time.Duration) {
	defer w.lock()()
	w.faults.lag = lag
}

// Down breaks every connection and fails every call as unavailable, until Up.
func (w *Warehouse) Down() {
	defer w.lock()()
	w.faults.down = true
	w.breakConnections(errDown)
}

// Up undoes Down.
func (w *Warehouse) Up() {
	defer w.lock()()
	w.faults.down = false
}

// Deny withdraws the given permissions, or all if none is given, until Allow.
func (w *Warehouse) Deny(permissions ...string) {
	defer w.lock()()
	w.faults.deniedAll, w.faults.denied = len(permissions) == 0, permissions
}

// Allow undoes Deny.
func (w *Warehouse) Allow() {
	defer w.lock()()
	w.faults.deniedAll, w.faults.denied = false, nil
}

// AbortConnections ends the open connections as ten idle minutes would.
func (w *Warehouse) AbortConnections() {
	defer w.lock()()
	w.breakConnections(status.Error(codes.Aborted, "Closing the stream because it has been inactive for 600 seconds."))
}

// FinalizeStreams finalizes every stream of a table.
func (w *Warehouse) FinalizeStreams(table string) {
	defer w.lock()()
	for _, s := range w.streams {
		if s.table == table && !s.isDefault {
			s.finalized = true
		}
	}
}

// ExpireStreams forgets every stream of a table, as three idle days would.
func (w *Warehouse) ExpireStreams(table string) {
	defer w.lock()()
	w.forgetStreams(table)
}

func (w *Warehouse) breakConnections(err error) {
	for c := range w.connections {
		c.abort(err)
	}
}
