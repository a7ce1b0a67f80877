package pgwire

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

func TestParametersStopAtTheRoomThatIsLeft(t *testing.T) {
	const count = 250_000
	huge := []byte{0, 0, 0, 10, 0, 1, 0, 250, 0, 0, 3, 232, 0, 1} // 1e1000, with 1,000 decimals.
	var array []byte
	for _, n := range []uint32{1, 0, pgtype.NumericOID, count, 1} {
		array = be.AppendUint32(array, n)
	}
	array = append(array, bytes.Repeat(huge, count)...)
	c := &conn{server: new(Server), heldBytes: maxHeldBytes - 1<<20}
	decoded := 0
	_, err := decodeParam(pgtype.NumericArrayOID, true, true, array, func(n int) error { decoded += n; return c.hold(n) })
	if err == nil || decoded > 1<<20+2100 {
		t.Errorf("decoded %d bytes: %v", decoded, err)
	}
	client := newFixture(t, Options{}).connect("")
	client.exchange("ParseComplete 54000 I", &parse{Query: "SELECT $1", ParameterOIDs: []uint32{pgtype.NumericArrayOID}},
		&bind{Parameters: [][]byte{array}, ParameterFormatCodes: []int16{1}}, syncUp)
	client.expect("SELECT 1", "1")
	if left := client.server.sharedBytes.Load(); left != 0 {
		t.Errorf("%d bytes are still charged", left)
	}
}

func TestConnectionsShareOneBound(t *testing.T) {
	f := newFixture(t, Options{})
	const others = maxSharedBytes - 1<<20
	f.server.sharedBytes.Add(others)
	a, b := f.connect(""), f.connect("")
	large := func(name string) *parse {
		return &parse{Name: name, Query: "SELECT '" + strings.Repeat("x", 400<<10) + "'"}
	}
	row := "SELECT repeat('x', 900000)"
	a.exchange("ParseComplete I", large("a"), syncUp)
	a.exchange("ParseComplete 53200 I", &parse{Name: "small", Query: "SELECT 1"}, &parse{Query: "SELECT '" + strings.Repeat("x", 500<<10) + "'"}, syncUp)
	b.exchange("ParseComplete I", large("b"), syncUp)
	b.expect(row, outOfMemory)
	b.expect("SELECT 1", "1")
	f.connect("").exchange("53200 closed", &simple{String: strings.Repeat(" ", 2<<20)})
	a.expect("DEALLOCATE ALL", "DEALLOCATE ALL")
	b.expect("DEALLOCATE ALL; "+row, strings.Repeat("x", 900000))
	a.exchange("ParseComplete I", large("a"), syncUp)
	f.must(f.server.Close())
	if left := f.server.sharedBytes.Load() - others; left != 0 {
		t.Errorf("%d bytes are still charged", left)
	}
}

func TestIdleCursorsLeaveSlotsFree(t *testing.T) {
	f := newFixture(t, Options{})
	c, other := f.connect(""), f.connect("")
	const endless = "FROM range(1000000000000)"
	slots := f.server.Engine.Settings().MaxConcurrent
	for i := range slots / 2 {
		c.expect(fmt.Sprintf("DECLARE c%d CURSOR WITH HOLD FOR %s", i, endless), "DECLARE CURSOR")
	}
	other.expect("DECLARE more CURSOR WITH HOLD FOR "+endless, insufficientResources)
	c.expect("BEGIN", "BEGIN")
	c.exchange("ParseComplete T", &parse{Name: "s", Query: endless}, syncUp)
	for i := range slots {
		name := fmt.Sprint("p", i)
		c.exchange("BindComplete [0] PortalSuspended T", &bind{DestinationPortal: name, PreparedStatement: "s"}, &execute{Portal: name, MaxRows: 1}, syncUp)
	}
	other.expect("SELECT 1", "1")
	c.expect("FETCH c0", "0")
	c.exchange("53000 E", &execute{Portal: "p0", MaxRows: 1}, syncUp)
	c.expect("ROLLBACK; CLOSE c0", "CLOSE CURSOR")
	other.expect("DECLARE more CURSOR WITH HOLD FOR "+endless, "DECLARE CURSOR")
}
