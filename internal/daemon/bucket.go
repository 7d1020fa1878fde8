package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/window/bucket"
	"nestd/window/bucket/gcs"
)

// Bucket is this process's connection to a state in a bucket. It logs when calls to the bucket keep failing.
type Bucket struct {
	*bucket.State
	URL    string
	Client *gcs.Prefix

	stop    context.CancelFunc
	logging sync.WaitGroup
}

// Instance names this process to others: by its Cloud Run revision or its host, and by when it started.
var Instance = sync.OnceValue(func() string {
	host, _ := os.Hostname() // the rest tells instances apart
	return fmt.Sprintf("%s/%d@%s", cmp.Or(os.Getenv("K_REVISION"), os.Getenv("CLOUD_RUN_REVISION"), host), os.Getpid(), time.Now().UTC().Format(time.RFC3339))
})

// ConnectBucket calls nothing yet.
func ConnectBucket(ctx context.Context, endpoints gcp.Endpoints, url string, log *zap.Logger) (*Bucket, error) {
	return connectBucket(ctx, endpoints, url, log, Tuning{})
}

func connectBucket(ctx context.Context, endpoints gcp.Endpoints, url string, log *zap.Logger, tuning Tuning) (*Bucket, error) {
	at, err := bucket.ParseURL(url)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx) // the last commit comes after a signal
	b := &Bucket{URL: at.String()}
	if b.Client, err = gcs.Open(ctx, at, endpoints.BucketOptions()...); err != nil {
		return nil, gcp.SignInError(err)
	}
	b.State = bucket.New(b.Client, bucket.Options{URL: b.URL, Instance: Instance(), Heartbeat: tuning.Heartbeat, Backoff: fault.Transient.Backoff})
	ctx, b.stop = context.WithCancel(ctx)
	b.logging.Go(func() { b.logOutages(ctx, log) })
	return b, nil
}

// Outage is the call that has been failing for longest, if that is two seconds or more.
func (b *Bucket) Outage() bucket.Trouble {
	const shortest = 2 * time.Second
	if trouble := b.Trouble(); time.Since(trouble.Since) >= shortest {
		return trouble
	}
	return bucket.Trouble{}
}

func (b *Bucket) logOutages(ctx context.Context, log *zap.Logger) {
	const repeatEvery = time.Minute
	var logged time.Time
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		switch outage := b.Outage(); {
		case outage.Err != nil && time.Since(logged) >= repeatEvery:
			log.Warn("waiting for the bucket; nothing is acked or written meanwhile", zap.String("state", b.URL), zap.Error(outage.Err))
			logged = time.Now()
		case outage.Err == nil && !logged.IsZero():
			log.Info("the bucket answers again", zap.String("state", b.URL))
			logged = time.Time{}
		}
	}
}

// Close must come after every volume has been released.
func (b *Bucket) Close() {
	b.stop()
	b.logging.Wait()
	_ = b.Client.Close() // it only drops idle connections
}

// Acquire makes this process the writer, if check accepts a preview of the state. Release must follow.
func (b *Bucket) Acquire(ctx context.Context, check func(Stores) error) (Stores, error) {
	previewed, err := b.preview(ctx, check)
	if err != nil {
		return Stores{}, err
	}
	volume, err := b.TakeOver(ctx, previewed)
	if err != nil {
		return Stores{}, err
	}
	return b.hold(ctx, volume), nil
}

func (b *Bucket) preview(ctx context.Context, check func(Stores) error) (*bucket.Snapshot, error) {
	return b.Preview(ctx, func(volume *bucket.Volume) error {
		stores := Stores{b.URL, volume}
		return stores.Explain(check(stores))
	})
}

// lastCommit is how long after the order to stop a commit may wait for the bucket. Whatever was acked is safe without it.
const lastCommit = 8 * time.Second

// hold keeps a volume alive, and ends it soon after ctx ends.
func (b *Bucket) hold(ctx context.Context, volume *bucket.Volume) Stores {
	volume.Maintain()
	go func() {
		select {
		case <-volume.Done():
		case <-ctx.Done():
		}
		select {
		case <-volume.Done():
		case <-time.After(lastCommit):
			volume.Abandon()
		}
	}()
	return Stores{b.URL, volume}
}

// Release ends the volume, if there is one.
func (s Stores) Release() {
	if s.Volume != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		s.Volume.Close(ctx)
	}
}
