// Package stage splits a statement on one table into a leaf stage, which each
// worker runs on its share of the rows, and a final one over what they return.
//
// However the rows are shared out, the final stage has the statement's columns
// and rows, but for the rounding of floats and an order that it leaves open.
// What is not known to keep that promise is not split.
package stage

import (
	"slices"
	"strconv"

	"github.com/tarnstream/tarn/internal/duck"
)

// Leaves is the name under which the final stage reads the rows of all leaves.
const Leaves = duck.FunctionPrefix + "leaves"

// Statement is SQL, with the values of its parameters and the columns of its result.
type Statement struct {
	SQL       string
	Arguments []duck.Argument
	Columns   []duck.Column
}

// Stages are the two halves of a statement.
type Stages struct {
	// Leaf reads the statement's table by the same name. A worker that has no rows need not run it.
	Leaf Statement
	// Final needs session.BindResult(Leaves, Leaf.Columns, streams), with a stream for each worker.
	Final Statement
}

// Split returns the stages of a statement, or false if it must run whole.
//
// The statement has passed the check, and was prepared in the session with these columns,
// so its table is bound there. Split reads no rows, and may bind Leaves.
func Split(session *duck.Session, whole Statement) (Stages, bool) {
	q := read(session, whole)
	if q == nil {
		return Stages{}, false
	}
	var halves halves
	if q.aggregates() {
		halves = q.splitGroups()
	} else {
		halves = q.splitRows()
	}
	if q.declined {
		return Stages{}, false
	}
	leaf, ok := q.prepare("", halves.leaf)
	if !ok || session.BindResult(Leaves, leaf.Columns, nil) != nil {
		return Stages{}, false
	}
	final, ok := q.prepare(halves.with(leaf.Columns), halves.final)
	same := func(a, b duck.Column) bool { return a.Name == b.Name && a.SQLType == b.SQLType }
	if !ok || !slices.EqualFunc(final.Columns, whole.Columns, same) {
		return Stages{}, false
	}
	return Stages{leaf, final}, true
}

// halves are the trees of the stages.
type halves struct {
	leaf, final duck.Node
	// with returns the WITH clause that defines merged, which final reads, from the leaves' columns.
	with func(leaf []duck.Column) string
}

// prepare writes a stage as SQL, and gives it the parameters that it uses, numbered without gaps.
func (q *query) prepare(with string, tree duck.Node) (stage Statement, ok bool) {
	numbers := map[int]int{}
	var renumber func(duck.Node) duck.Node
	renumber = func(node duck.Node) duck.Node {
		node = mapChildren(node, renumber)
		if n := q.parameter(node); n >= 0 {
			if numbers[n] == 0 {
				stage.Arguments = append(stage.Arguments, q.whole.Arguments[n])
				numbers[n] = len(stage.Arguments)
			}
			node["identifier"] = strconv.Itoa(numbers[n])
		}
		return node
	}
	sql, err := q.session.Deparse(renumber(tree))
	if err != nil {
		return stage, false
	}
	stage.SQL = with + sql
	stage.Columns = q.columnsOf(stage.SQL)
	return stage, stage.Columns != nil
}

// columnsOf returns nil if DuckDB cannot tell the columns of a statement.
func (q *query) columnsOf(sql string) []duck.Column {
	statement, err := q.session.Prepare(sql)
	if err != nil {
		return nil
	}
	defer statement.Close()
	return statement.Columns
}
