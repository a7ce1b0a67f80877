package query

import (
	"slices"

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
	if err := duck.CheckText(r.SQL); err != nil {
		return q, err
	}
	start, end, err := r.Variables.takeFrom(r.SQL)
	if err != nil {
		return q, err
	}
	session, err := c.enter(r)
	if err != nil {
		return q, err
	}
	pinned := &pinned{since: c.since, ticket: c.ticket}
	c.releases = append(c.releases, pinned.release, session.Release)
	if err := session.HandTo(c.user, r.User.Sees); err != nil {
		return q, err
	}
	if showsTables(r.SQL[start:end]) {
		return c.showTables(session, r.User)
	}
	explain, length := cutExplain(r.SQL[start:end])
	start += length

	text, err := newTemplate(redirectSystem(r.SQL[start:end]), r.Params, c.describes)
	if err != nil {
		return q, err
	}
	s, err := c.engine.parse(c.ctx, session, text)
	if err != nil {
		return q, placeError(session, err, r.SQL[:start], r.SQL[start:end])
	}
	s.describes = c.describes || describesOnly(s)
	if err := c.engine.bindSystem(c.ctx, session, s, r.User); err != nil {
		return q, err
	}
	if err := c.awaitLatest(r, s.tables); err != nil {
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
	wrap, err := c.markKeys(s, r)
	if err != nil {
		return q, err
	}
	statement, params, err := text.prepare(session, wrap)
	if err != nil {
		return q, err
	}
	c.releases = append(c.releases, statement.Close)
	if explain != noPlan {
		q, err = c.texts(session, "plan", func() ([]string, error) {
			plan, err := session.Explain(text.sql(), text.arguments(), explain == analyzedPlan)
			return slices.Concat(planHeading(c.stats, s.onlyCounts()), plan), err
		})
		q.description.Params = params
		return q, err
	}
	counts := s.onlyCounts() && !slices.ContainsFunc(statement.Columns, func(c duck.Column) bool { return c.SQLType != "BIGINT" })
	return prepared{Description{params, statement.Columns}, func() (*duck.Rows, error) {
		rows, err := statement.Run(text.arguments())
		if err == nil && counts {
			rows.Overwrite(c.stats.TableRows)
		}
		return rows, err
	}}, nil
}
