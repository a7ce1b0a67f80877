package query

import (
	"slices"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/stage"
)

// prepared is a statement whose tables are pinned.
type prepared struct {
	description Description
	run         func() (*duck.Rows, error)
}

// prepare takes a request as far as it goes without reading a row.
func (c *Cursor) prepare(a attempt) (q prepared, err error) {
	r, start, end := a.Request, a.start, a.end
	session, err := a.db.Session(c.ctx)
	if err != nil {
		return q, err
	}
	pinned := &pinned{
		engine: c.engine, since: c.since, ticket: c.ticket, again: a.again, without: a.without,
		stats: Stats{ID: c.stats.ID, Servers: 1, Restarted: a.again},
	}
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
	pinned.describes = s.describes
	if err := c.engine.bindSystem(c.ctx, session, s, r.User); err != nil {
		return q, err
	}
	if err := pinned.awaitLatest(c.ctx, r, s.tables); err != nil {
		return q, err
	}
	if err := c.engine.pin(c.ctx, pinned, session, s, r); err != nil {
		return q, err
	}
	c.stats, c.dispatch = pinned.stats, pinned.dispatch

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
	runs := stage.Statement{SQL: text.sql(), Arguments: text.arguments(), Columns: statement.Columns}
	stages, err := c.dispatch.split(session, s, runs)
	if err != nil {
		return q, err
	}
	if c.dispatch.remote() {
		c.stats.Execution, c.stats.Lists = Fallback, c.dispatch.encoding()
	}
	if stages != nil {
		if statement, err = session.Prepare(stages.Final.SQL); err != nil {
			return q, err
		}
		c.releases = append(c.releases, statement.Close)
		if statement.Columns == nil {
			statement.Columns = runs.Columns
		}
		runs, c.stats.Execution = stages.Final, Staged
	}
	if explain != noPlan {
		q, err = c.texts(session, "plan", func() ([]string, error) {
			plan, err := session.Explain(runs.SQL, runs.Arguments, explain == analyzedPlan)
			if err == nil && c.dispatch.remote() {
				plan, err = c.dispatch.explain(c.ctx, s, stages, plan, explain == analyzedPlan)
			}
			return slices.Concat(planHeading(c.Stats(), s.onlyCounts()), plan), err
		})
		q.description.Params = params
		return q, err
	}
	counts := s.onlyCounts() && !slices.ContainsFunc(statement.Columns, func(c duck.Column) bool { return c.SQLType != "BIGINT" })
	return prepared{Description{params, statement.Columns}, func() (*duck.Rows, error) {
		rows, err := statement.Run(runs.Arguments)
		if err == nil && counts {
			rows.Overwrite(c.stats.TableRows)
		}
		return rows, err
	}}, nil
}
