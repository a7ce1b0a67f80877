package query

import (
	"github.com/tarnstream/tarn/internal/duck"
)

// prepared is a statement whose tables are pinned.
type prepared struct {
	description Description
	run         func() (*duck.Rows, error)
}

// prepare takes a request as far as it goes without reading a row.
func (c *Cursor) prepare(r Request) (q prepared, err error) {
	if len(r.SQL) > MaxSQLBytes {
		return q, errorf(TooLarge, "the query is %d bytes long; the limit is %d", len(r.SQL), MaxSQLBytes)
	}
	start, end, err := r.Variables.takeFrom(r.SQL)
	if err != nil {
		return q, err
	}
	if c.describes {
		r.Variables.WaitForLatest = false
	}
	session, err := c.enter(r)
	if err != nil {
		return q, err
	}
	pinned := &pinned{}
	c.releases = append(c.releases, pinned.release, session.Release)

	text, err := newTemplate(redirectSystem(r.SQL[start:end]), r.Params, c.describes)
	if err != nil {
		return q, err
	}
	s, err := check(session, text.sql())
	if err != nil {
		return q, placeError(session, err, r.SQL[:start], r.SQL[start:end])
	}
	s.describes = c.describes
	text.fill(s)
	if err := c.engine.bindSystem(c.ctx, session, s, r.User); err != nil {
		return q, err
	}
	if err := c.engine.pin(c.ctx, pinned, session, s, r); err != nil {
		return q, err
	}
	pinned.stats.ID = c.stats.ID
	c.stats = pinned.stats

	if err := text.follow(s); err != nil {
		return q, err
	}
	statement, params, err := text.prepare(session)
	if err != nil {
		return q, err
	}
	c.releases = append(c.releases, statement.Close)
	return prepared{Description{params, statement.Columns}, func() (*duck.Rows, error) {
		rows, err := statement.Run(text.arguments())
		if err == nil && s.onlyCounts() {
			rows.Overwrite(c.stats.TableRows)
		}
		return rows, err
	}}, nil
}
