package pgwire

import "slices"

// The statuses that ReadyForQuery reports.
const (
	idle    = 'I'
	inBlock = 'T'
	failed  = 'E'
)

// transaction holds no snapshot. It is what drivers expect of one: a status, and settings that a rollback undoes.
type transaction struct {
	status byte
	// before and after are the settings that a rollback and a commit leave. They are nil until a setting changes.
	before, after *settings
	savepoints    []savepoint
}

type savepoint struct {
	name           string
	current, after settings
}

// usable refuses all but the ways out of a failed transaction.
func (c *conn) usable(s *statement) error {
	if c.status == failed && (s.command == nil && s.sql != "" || s.command != nil && !s.command.recovers) {
		return errorf(inFailedTransaction, "current transaction is aborted, commands ignored until end of transaction block")
	}
	return nil
}

// abort follows any error.
func (c *conn) abort() {
	if c.status == idle {
		c.endTransaction(false)
	} else {
		c.status = failed
		c.closePortal("")
	}
}

func (c *conn) endTransaction(commit bool) {
	switch {
	case c.before == nil:
	case commit:
		c.settings = *c.after
	default:
		c.settings = *c.before
	}
	c.closePortals(false)
	c.dropSavepoints(0)
	c.transaction = transaction{status: idle}
}

func (c *conn) rememberSettings() {
	if c.before == nil {
		c.before, c.after = new(c.settings), new(c.settings)
	}
}

// change applies an edit to the settings, for good or, if it is local, until the transaction ends.
func (c *conn) change(local bool, edit func(*settings) error) error {
	c.rememberSettings()
	if err := edit(&c.settings); err != nil || local {
		return err
	}
	return edit(c.after)
}

func (c *conn) addSavepoint(name string) error {
	if c.status == idle {
		return errorf(noActiveTransaction, "SAVEPOINT can only be used after BEGIN")
	}
	if err := c.hold(overheadBytes + len(name)); err != nil {
		return err
	}
	c.rememberSettings()
	c.savepoints = append(c.savepoints, savepoint{name, c.settings, *c.after})
	return nil
}

// leaveSavepoint releases a savepoint, or rolls back to it.
func (c *conn) leaveSavepoint(name string, rollBack bool) error {
	for i, s := range slices.Backward(c.savepoints) {
		if s.name != name {
			continue
		}
		if rollBack {
			c.status, c.settings, *c.after = inBlock, s.current, s.after
			i++
		}
		c.dropSavepoints(i)
		return nil
	}
	return errorf(invalidSavepoint, "savepoint %q does not exist", name)
}

func (c *conn) dropSavepoints(first int) {
	for _, s := range c.savepoints[first:] {
		c.drop(overheadBytes + len(s.name))
	}
	c.savepoints = c.savepoints[:first]
}
