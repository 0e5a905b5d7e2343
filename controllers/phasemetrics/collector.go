// Package phasemetrics exports the number of objects of one kind in each phase.
package phasemetrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Collector counts the cached objects by phase at each scrape.
type Collector[Object runtime.Object, Phase ~string] struct {
	Cache client.Reader
	// Desc has one label, for the phase.
	Desc *prometheus.Desc
	// EmptyList selects the kind.
	EmptyList client.ObjectList
	// Phases are exported even if their count is zero.
	Phases   []Phase
	GetPhase func(Object) Phase
}

// Describe implements prometheus.Collector.
func (c Collector[Object, Phase]) Describe(out chan<- *prometheus.Desc) { out <- c.Desc }

// Collect implements prometheus.Collector.
func (c Collector[Object, Phase]) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	list := c.EmptyList.DeepCopyObject().(client.ObjectList)
	if c.Cache.List(ctx, list, client.UnsafeDisableDeepCopy) != nil {
		return // The cache has not synced yet.
	}
	counts := map[Phase]float64{}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only for an object that is not a list.
		counts[c.GetPhase(item.(Object))]++
		return nil
	})
	for _, phase := range c.Phases {
		out <- prometheus.MustNewConstMetric(c.Desc, prometheus.GaugeValue, counts[phase], string(phase))
	}
}
