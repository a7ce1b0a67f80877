// Package stage splits a statement on one table into a leaf stage, which each
// worker runs on its share of the rows, and a final one over what they return.
//
// However the rows are shared out, the final stage has the statement's columns
// and rows, but for the rounding of floats and an order that it leaves open.
// What is not known to keep that promise is not split.
package stage

import "github.com/tarnstream/tarn/internal/duck"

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
// so its table is bound there. Split reads no rows.
func Split(session *duck.Session, whole Statement) (Stages, bool) {
	return Stages{}, false
}
