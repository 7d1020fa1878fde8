package main

import (
	"fmt"
	"os"
	"runtime/pprof"
)

// profiled runs work. If NESTD_CPU_PROFILE names a directory, it adds a CPU profile of the work there.
func profiled(work func() error) error {
	dir := os.Getenv("NESTD_CPU_PROFILE")
	if dir == "" {
		return work()
	}
	file, err := os.CreateTemp(dir, "cpu-*.pprof")
	if err != nil {
		return fmt.Errorf("%w; set NESTD_CPU_PROFILE to a writable directory, or unset it", err)
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return work()
}
