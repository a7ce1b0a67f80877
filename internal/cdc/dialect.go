package cdc

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/record"
)

// A dialect is how one kind of database says where a change is in its log.
type dialect struct {
	// id is stored in ledgers, and so never changes.
	id uint8
	// columns start with one whose source field only this database has.
	columns []positionColumn
	// parse calls found for each row that has a position, and fills in what it returns.
	parse func(columns []arrow.Array, names *logNames, found func(row int) *Position)
	// format appends a position to the columns.
	format func(p *Position, names *logNames, columns []*record.Column)
}

// positionColumn is a meta column, copied from a field of the source block or derived from other meta columns.
type positionColumn struct {
	name, source string
	dataType     arrow.DataType
	derive       func(meta Columns) arrow.Array
}

// columnDialect is the Dialect of the values of an order column.
const columnDialect = 255

var dialects = []dialect{
	{
		id:      postgresDialect,
		columns: []positionColumn{{name: LSNColumn, source: "lsn", dataType: record.Long}},
		parse:   parseLSN,
		format:  func(p *Position, _ *logNames, c []*record.Column) { c[0].AppendInt64(int64(p.Major)) },
	},
	{
		id: 2,
		columns: []positionColumn{
			{name: binlogFileColumn, source: "file", dataType: record.String},
			{name: binlogPosColumn, source: "pos", dataType: record.Long},
			{name: "_event_row", source: "row", dataType: record.Int},
			{name: "_event_seq", dataType: record.String, derive: binlogSequences},
			{name: "_event_gtid", source: "gtid", dataType: record.String},
		},
		parse:  parseBinlog,
		format: formatBinlog,
	},
	{
		id: 3,
		columns: []positionColumn{
			{name: "_event_commit_lsn", source: "commit_lsn", dataType: record.String},
			{name: "_event_change_lsn", source: "change_lsn", dataType: record.String},
			{name: "_event_serial_no", source: "event_serial_no", dataType: record.Long},
		},
		parse:  parseSQLServer,
		format: formatSQLServer,
	},
	{
		id: oracleDialect,
		columns: []positionColumn{
			{name: "_event_scn", source: "scn", dataType: record.String},
			{name: "_event_commit_scn", source: "commit_scn", dataType: record.String},
		},
		parse:  parseOracle,
		format: formatOracle,
	},
}

// LSNColumn holds PostgreSQL's position.
const LSNColumn = "_event_lsn"

const (
	binlogFileColumn = "_event_bin_file"
	binlogPosColumn  = "_event_pos"
)

func isPositionField(name string) bool {
	return slices.ContainsFunc(dialects, func(d dialect) bool {
		return slices.ContainsFunc(d.columns, func(c positionColumn) bool { return c.source == name })
	})
}

func parseLSN(columns []arrow.Array, _ *logNames, found func(int) *Position) {
	lsns := columns[0].(*array.Int64)
	for i, lsn := range lsns.Int64Values() {
		if lsns.IsValid(i) {
			found(i).Major = uint64(lsn)
		}
	}
}

func parseBinlog(columns []arrow.Array, names *logNames, found func(int) *Position) {
	files, positions, rows, gtids := columns[0].(*array.String), columns[1].(*array.Int64), columns[2].(*array.Int32), columns[4].(*array.String)
	for i := range files.Len() {
		base, number, ok := splitNumber(files.Value(i))
		if !ok || positions.IsNull(i) {
			continue
		}
		p := found(i)
		p.File, p.Major, p.Minor = names.id(base), number, uint64(positions.Value(i))
		if rows.IsValid(i) {
			p.Row = uint64(rows.Value(i))
		}
		if server, number, ok := splitNumber(gtids.Value(i)); ok {
			p.Server, p.Transaction = names.id(server), number
		}
	}
}

func formatBinlog(p *Position, names *logNames, c []*record.Column) {
	c[0].AppendString(fmt.Sprintf("%s%06d", names.text[p.File], p.Major))
	c[1].AppendInt64(int64(p.Minor))
	c[2].AppendInt32(int32(p.Row))
	c[3].AppendString(fmt.Sprintf("%06d.%d", p.Major, p.Minor))
	if p.Server == 0 {
		c[4].AppendNull()
	} else {
		c[4].AppendString(names.text[p.Server] + strconv.FormatUint(p.Transaction, 10))
	}
}

// binlogSequences spells file and position as Hudi does: 000003.1024.
func binlogSequences(meta Columns) arrow.Array {
	files, positions := meta.Get(binlogFileColumn).(*array.String), meta.Get(binlogPosColumn).(*array.Int64)
	out := record.NewColumn(record.String)
	var text []byte
	for i := range files.Len() {
		file := files.Value(i)
		if file == "" || positions.IsNull(i) {
			out.AppendNull()
			continue
		}
		text = append(append(text[:0], file[strings.LastIndexByte(file, '.')+1:]...), '.')
		text = strconv.AppendInt(text, positions.Value(i), 10)
		out.AppendBytes(text)
	}
	return out.Finish()
}

// parseSQLServer packs two LSNs of 80 bits and a serial number, in that order.
func parseSQLServer(columns []arrow.Array, _ *logNames, found func(int) *Position) {
	commits, changes, serials := columns[0].(*array.String), columns[1].(*array.String), columns[2].(*array.Int64)
	for i := range commits.Len() {
		var packed [24]byte
		if !unhexLSN(packed[:10], commits.Value(i)) || !unhexLSN(packed[10:20], changes.Value(i)) {
			continue
		}
		if serials.IsValid(i) {
			binary.BigEndian.PutUint32(packed[20:], uint32(serials.Value(i)))
		}
		p := found(i)
		p.Major, p.Minor, p.Row = binary.BigEndian.Uint64(packed[:]), binary.BigEndian.Uint64(packed[8:]), binary.BigEndian.Uint64(packed[16:])
	}
}

// unhexLSN reads an LSN such as 00000027:00000758:0005.
func unhexLSN(out []byte, text string) bool {
	if len(text) != 22 || text[8] != ':' || text[17] != ':' {
		return false
	}
	var digits [20]byte
	_, err := hex.Decode(out, append(append(append(digits[:0], text[:8]...), text[9:17]...), text[18:]...))
	return err == nil
}

func formatSQLServer(p *Position, _ *logNames, c []*record.Column) {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.Major), p.Minor), p.Row)
	c[0].AppendString(fmt.Sprintf("%x:%x:%x", b[:4], b[4:8], b[8:10]))
	c[1].AppendString(fmt.Sprintf("%x:%x:%x", b[10:14], b[14:18], b[18:20]))
	c[2].AppendInt64(int64(uint32(p.Row)))
}

func parseOracle(columns []arrow.Array, _ *logNames, found func(int) *Position) {
	changes, commits := columns[0].(*array.String), columns[1].(*array.String)
	for i := range commits.Len() {
		_, commit, committed := splitNumber(commits.Value(i))
		if _, change, ok := splitNumber(changes.Value(i)); ok && committed {
			p := found(i)
			p.Major, p.Minor = commit, change
		}
	}
}

func formatOracle(p *Position, _ *logNames, c []*record.Column) {
	c[0].AppendString(strconv.FormatUint(p.Minor, 10))
	c[1].AppendString(strconv.FormatUint(p.Major, 10))
}

// splitNumber cuts the number off the end of a binlog's name or a GTID.
func splitNumber(text string) (prefix string, number uint64, ok bool) {
	at := len(text)
	for at > 0 && '0' <= text[at-1] && text[at-1] <= '9' {
		at--
	}
	if at == len(text) {
		return "", 0, false
	}
	number, err := strconv.ParseUint(text[at:], 10, 64)
	return text[:at], number, err == nil
}

// logNames stands numbers in for the few names in positions, so that the key index holds no text.
type logNames struct{ text map[uint64]string }

func (n *logNames) id(name string) uint64 {
	id := xxh3.HashString(name) | 1
	if _, known := n.text[id]; !known {
		n.text[id] = strings.Clone(name)
	}
	return id
}
