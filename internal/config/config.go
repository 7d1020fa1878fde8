// Package config reads nestd's YAML file into plain, validated data with every default filled in.
package config

import "nestd/proto/spec"

// Config is one config file.
type Config struct {
	Project   string
	State     string // a directory, gs://BUCKET/PREFIX, or "" for state: none
	Listen    string
	Pipelines []*spec.Pipeline // in the file's order
}

// Stateless reports whether windows are held in memory, under message leases.
func (c *Config) Stateless() bool { return c.State == "" }
