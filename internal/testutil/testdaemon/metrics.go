package testdaemon

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
)

// ReadMetric returns the current value of the daemon's metric called name.
func (d *Daemon) ReadMetric(name string) int {
	d.t.Helper()
	response, err := http.Get(d.AdminURL + "/metrics")
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(body)
	if match == nil {
		d.t.Fatalf("there is no metric %s: %v", name, err)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	if err != nil {
		d.t.Fatal(err)
	}
	return int(value)
}
