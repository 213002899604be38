package check

import "errors"

// Err returns the problems among the findings as one error, or nil if there is none.
func Err(findings []Finding) error {
	var errs []error
	for _, f := range findings {
		if f.Level != Problem {
			continue
		}
		text := f.Subject + ": " + f.Detail
		if f.Fix != "" {
			text += "; fix: " + f.Fix
		}
		errs = append(errs, errors.New(text))
	}
	return errors.Join(errs...)
}
