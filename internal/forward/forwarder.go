// Package forward sends a pipeline's events on to other systems, at least once.
package forward
