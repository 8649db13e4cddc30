// Package model tests Keelson against a model of what must exist.
//
// Generate makes a History of commits from a seed. Each commit is a State, and State.Files writes it
// as manifests. The test gives the commits to the keelson command, interrupts it where the history
// says, and compares the cluster with State.Objects and with a Ledger of UIDs. Shrink then cuts a
// history that fails down to a few edits.
//
// The test knows Keelson only by its commands, its documented marks on objects and the API server's
// audit log. docs/internals/reliability.md says how to run it.
package model
