package servers

import (
	"time"

	"github.com/prometheus/procfs"
)

// PeakMemory is the most resident bytes that a running process has had, or zero if it has ended.
// What wait4 reports will not do: a child inherits that figure from its parent.
func PeakMemory(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return int64(status.VmHWM)
}

// CPUTime is what a running process has used, in all its threads, or zero if it has ended.
func CPUTime(pid int) time.Duration {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// GroupCPUTime is CPUTime together with that of the processes that it started, as Elasticsearch's launcher does.
func GroupCPUTime(pid int) (total time.Duration) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PGRP == pid {
			total += CPUTime(process.PID)
		}
	}
	return total
}
