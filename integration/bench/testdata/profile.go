package main

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// The benchmark's -profile lays this file over cmd/replagent. An agent is
// profiled from its start, or from SIGUSR1, and writes the profile at SIGUSR2.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "run" {
		return
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	var profile bytes.Buffer
	_ = pprof.StartCPUProfile(&profile)
	go func() {
		for received := range signals {
			pprof.StopCPUProfile()
			if received == syscall.SIGUSR2 {
				path := fmt.Sprintf("%s/%d.pprof", os.Getenv("BENCH_PROFILES"), os.Getpid())
				_ = os.WriteFile(path+".partial", profile.Bytes(), 0o600)
				_ = os.Rename(path+".partial", path)
			}
			profile.Reset()
			_ = pprof.StartCPUProfile(&profile)
		}
	}()
}
