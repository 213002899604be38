// Package config reads the agent's settings from a YAML file, REPLAGENT_*
// variables and flags, in rising order of precedence.
//
// Nothing is guessed: a key or value that is not understood is an [Error] that
// says where it was written and how to mend it, and never shows a secret.
package config
