//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"
)

// scaleForShortRun returns n, or n/20 under -short, which only verifies that the benchmark runs.
func scaleForShortRun(n int) int {
	if testing.Short() {
		return max(1, n/20)
	}
	return n
}

func getRoundCount() int { return scaleForShortRun(5) }

func toMicroseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func computeQuantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)-1))]
}

// measureMedian measures several times, after one run to warm up.
func measureMedian(measure func() float64) float64 {
	measure()
	samples := make([]float64, getRoundCount())
	for i := range samples {
		samples[i] = measure()
	}
	return computeQuantile(samples, 0.5)
}

// measureWallTime returns the duration of work in µs, divided by count.
func measureWallTime(count int, work func()) float64 {
	start := time.Now()
	work()
	return toMicroseconds(time.Since(start)) / float64(count)
}

func (s *server) measureCPUTime(count int, work func()) float64 {
	before := s.readCPUTime()
	work()
	return toMicroseconds(s.readCPUTime()-before) / float64(count)
}

func repeatWork(count int, work func()) func() {
	return func() {
		for range count {
			work()
		}
	}
}

// recoverError runs work, and returns its panic as an error.
func recoverError(work func()) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	work()
	return nil
}

// formatNumber formats value with at least three significant digits.
func formatNumber(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && decimals < 2; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
