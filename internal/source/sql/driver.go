package sql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/tarnstream/tarn/internal/failure"
)

// driverConn runs statements on a driver of database/sql, without that package's pool, copies and conversions.
type driverConn struct {
	conn driver.Conn
	// appendCell spells a value that is not NULL, and argument reads that back.
	appendCell func(out []byte, v driver.Value) []byte
	argument   func(cell []byte) driver.Value

	// These belong to the statement that is running.
	ctx     context.Context
	stmt    driver.Stmt
	rows    driver.Rows
	values  []driver.Value
	buffers [][]byte
	cells   [][]byte
}

func (d *driverConn) exec(ctx context.Context, statements ...string) error {
	for _, text := range statements {
		if _, err := d.conn.(driver.ExecerContext).ExecContext(ctx, text, nil); err != nil {
			return err
		}
	}
	return nil
}

// query always prepares, since MySQL rounds floats in the rows of other statements.
func (d *driverConn) query(ctx context.Context, text string, args [][]byte) (err error) {
	stmt, err := d.conn.(driver.ConnPrepareContext).PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	if d.ctx, d.stmt = ctx, stmt; stmt.NumInput() > len(args) {
		return failure.Fatalf("it has a parameter; leave that out, since tarn adds the condition on source.sql.column")
	}
	named := make([]driver.NamedValue, len(args))
	for i, cell := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: d.argument(cell)}
	}
	rows, err := stmt.(driver.StmtQueryContext).QueryContext(ctx, named)
	if err != nil {
		return err
	}
	n := len(rows.Columns())
	d.rows, d.values, d.buffers, d.cells = rows, make([]driver.Value, n), make([][]byte, n), make([][]byte, n)
	for i := range d.buffers {
		d.buffers[i] = []byte{} // An empty cell is not nil.
	}
	return nil
}

func (d *driverConn) row() ([][]byte, error) {
	if err := d.ctx.Err(); err != nil {
		return nil, err
	}
	if err := d.rows.Next(d.values); errors.Is(err, io.EOF) {
		return nil, d.finish()
	} else if err != nil {
		return nil, err
	}
	for i, v := range d.values {
		if d.cells[i] = nil; v != nil {
			d.buffers[i] = d.appendCell(d.buffers[i][:0], v)
			d.cells[i] = d.buffers[i]
		}
	}
	return d.cells, nil
}

// finish ends the statement that is running, if one is.
func (d *driverConn) finish() (err error) {
	if d.rows != nil {
		err = d.rows.Close()
	}
	if d.stmt != nil {
		err = errors.Join(err, d.stmt.Close())
	}
	d.rows, d.stmt = nil, nil
	return err
}

// columns describes each column of a FROM clause, from its name and the driver's name of its type.
func (d *driverConn) columns(ctx context.Context, from string, describe func(i int, name, typeName string) column) (columns []column, _ error) {
	if err := d.query(ctx, "SELECT * FROM "+from+" LIMIT 0", nil); err != nil {
		return nil, err
	}
	for i, name := range d.rows.Columns() {
		columns = append(columns, describe(i, name, d.rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i)))
	}
	return columns, d.finish()
}
