package bucket

import (
	"fmt"
	"regexp"
	"strings"
)

const scheme = "gs://"

// Location is a prefix of a bucket.
type Location struct {
	Bucket string
	Prefix string // with no slash at either end; it may be empty
}

// IsURL reports whether a state is meant to be in a bucket.
func IsURL(state string) bool { return strings.HasPrefix(state, scheme) }

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)
	prefixPart = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._=-]*$`)
)

// ParseURL reads gs://BUCKET or gs://BUCKET/PREFIX.
func ParseURL(url string) (Location, error) {
	const longestPrefix = 900 // an object's name has at most 1,024 bytes
	name, prefix, _ := strings.Cut(strings.TrimPrefix(url, scheme), "/")
	at := Location{name, strings.TrimSuffix(prefix, "/")}
	if !IsURL(url) || !bucketName.MatchString(name) {
		return at, fmt.Errorf("%q does not name a bucket; write gs://BUCKET/PREFIX, with the bucket's name in lower case", url)
	}
	for part := range strings.SplitSeq(at.Prefix, "/") {
		if at.Prefix != "" && !prefixPart.MatchString(part) || len(at.Prefix) > longestPrefix {
			return at, fmt.Errorf("the prefix in %q must be names of letters, digits and . _ = - between single slashes, "+
				"of at most %d bytes in all", url, longestPrefix)
		}
	}
	return at, nil
}

func (l Location) String() string { return strings.TrimSuffix(scheme+l.Bucket+"/"+l.Prefix, "/") }
