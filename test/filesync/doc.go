// Package filesync tests the sync of a local checkout against a real daemon, with real git and git-lfs.
package filesync
