package warehouse

import (
	"encoding/json"
	"slices"
	"sync"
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

// injector holds the faults that tests have asked for.
type injector struct {
	mu     sync.Mutex
	faults faults
}

func (in *injector) lock() (unlock func()) {
	in.mu.Lock()
	return in.mu.Unlock
}

func (in *injector) current() faults {
	defer in.lock()()
	return in.faults
}

// faults is copied under the lock, so that hooks run outside it and may call the warehouse.
type faults struct {
	loadsDenied  bool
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

// admit decides whether a call is served at all.
func (in *injector) admit(method, permission string) error {
	switch f := in.current(); {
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
func (in *injector) OnAppend(hook func(Append) Fault) {
	defer in.lock()()
	in.faults.onAppend = hook
}

// OnCall fails each call for which hook gives a status error; REST calls get its HTTP form.
// Methods are named as Google names them: "CreateWriteStream", "tables.patch", "jobs.insert".
func (in *injector) OnCall(hook func(method string) error) {
	defer in.lock()()
	in.faults.onCall = hook
}

// DenyLoads makes load jobs fail as if they lacked TablesUpdateData, while every other call has it.
func (in *injector) DenyLoads(deny bool) {
	defer in.lock()()
	in.faults.loadsDenied = deny
}

// RejectRows makes a row error of each appended row for which reject is true; nil rejects none.
func (in *injector) RejectRows(reject func(table string, row json.RawMessage) bool) {
	defer in.lock()()
	in.faults.reject = reject
}

// LimitRowErrors lists only the first n bad rows of an append; zero lists all.
func (in *injector) LimitRowErrors(n int) {
	defer in.lock()()
	in.faults.maxRowErrors = n
}

// OmitRowErrors refuses an append that has a bad row without listing any row, as the service sometimes does.
func (in *injector) OmitRowErrors() {
	defer in.lock()()
	in.faults.noRowErrors = true
}

// SetLag hides the tables and columns made from now on from the Write API for a while.
func (in *injector) SetLag(lag time.Duration) {
	defer in.lock()()
	in.faults.lag = lag
}

// Up undoes Down.
func (in *injector) Up() {
	defer in.lock()()
	in.faults.down = false
}

// Deny withdraws the given permissions, or all if none is given, until Allow.
func (in *injector) Deny(permissions ...string) {
	defer in.lock()()
	in.faults.deniedAll, in.faults.denied = len(permissions) == 0, permissions
}

// Allow undoes Deny.
func (in *injector) Allow() {
	defer in.lock()()
	in.faults.deniedAll, in.faults.denied = false, nil
}
