package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Duration is a length of time such as `90s`, `30m` or `1h30m`, or `0`.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="type(self) == int ? self == 0 : self.matches('^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$') && duration(self) >= duration('0s')",message="must be 0 or a duration in s, m or h, such as 90s or 1h30m"
type Duration struct {
	time.Duration `json:"-"`
}

// MarshalJSON writes the duration as a string.
func (d Duration) MarshalJSON() ([]byte, error) {
	return metav1.Duration{Duration: d.Duration}.MarshalJSON()
}

// UnmarshalJSON also accepts the number 0, which is how YAML parses an unquoted 0.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var parsed metav1.Duration
	if string(data) != "0" {
		if err := parsed.UnmarshalJSON(data); err != nil {
			return err
		}
	}
	d.Duration = parsed.Duration
	return nil
}
