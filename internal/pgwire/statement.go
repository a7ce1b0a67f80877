package pgwire

import (
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

const (
	longTextBytes = 16 << 10
	maxStatements = 1000 // In one message.
)

// statement is a query for the engine, a command to the connection, or empty.
type statement struct {
	sql        string // Of a query, or of the one that a command declares a cursor for.
	command    *command
	paramCount int // The highest n of its $n.
	// declared has the client's type for each parameter, or 0. Once known, types has that of its place for those.
	declared, types []uint32
	// told is the signature of the fields that the client last heard of, and will decode rows by, or 0.
	told uint64
}

func (s *statement) size() int {
	size := overheadBytes + len(s.sql) + 8*len(s.declared)
	if s.command != nil {
		size += s.command.sizeBytes
	}
	return size
}

// takeTurn lets one long text at a time be worked on, since its tokens take a hundred times its size.
func (s *Server) takeTurn(sql string) (done func()) {
	if len(sql) < longTextBytes {
		return func() {}
	}
	s.longText.Lock()
	return s.longText.Unlock
}

// parseStatements leaves out the empty ones.
func (s *Server) parseStatements(sql string) ([]*statement, error) {
	if len(sql) > query.MaxSQLBytes {
		return nil, errorf(programLimitExceeded, "the query is %d bytes long; the limit is %d", len(sql), query.MaxSQLBytes)
	}
	defer s.takeTurn(sql)()
	tokens, err := lex(sql)
	if err != nil {
		return nil, err
	}
	var statements []*statement
	for _, tokens := range split(tokens, ";") {
		if len(tokens) == 0 {
			continue
		}
		if len(statements) == maxStatements {
			return nil, errorf(programLimitExceeded, "the query holds more than %d statements; send fewer at once", maxStatements)
		}
		command, rest, err := parseCommand(tokens)
		if err != nil {
			return nil, err
		}
		statements = append(statements, &statement{sql: render(rest), command: command, paramCount: countParams(rest)})
	}
	return statements, nil
}

func (c *conn) parse(m *pgproto3.Parse) error {
	if m.Name == "" {
		c.closeStatement("")
	} else if c.statements[m.Name] != nil {
		return errorf(duplicateStatement, "prepared statement %q already exists", m.Name)
	}
	statements, err := c.server.parseStatements(m.Query)
	if err != nil {
		return err
	}
	if len(statements) > 1 {
		return errorf(syntaxError, "a prepared statement cannot hold %d statements; send one at a time", len(statements))
	}
	s := append(statements, &statement{})[0]
	s.declared = append(m.ParameterOIDs, make([]uint32, max(0, s.paramCount-len(m.ParameterOIDs)))...)
	for i, oid := range s.declared {
		if oid == pgtype.UnknownOID {
			s.declared[i] = 0
		}
	}
	if err := c.hold(len(m.Name) + s.size()); err != nil {
		return err
	}
	c.statements[m.Name] = s
	c.send(&pgproto3.ParseComplete{})
	return nil
}

func (c *conn) statement(name string) (*statement, error) {
	if s := c.statements[name]; s != nil {
		return s, nil
	}
	return nil, errorf(invalidStatementName, "prepared statement %q does not exist", name)
}

func (c *conn) closeStatement(name string) {
	if s := c.statements[name]; s != nil {
		c.drop(len(name) + s.size())
		delete(c.statements, name)
	}
}

func (c *conn) describeStatement(name string) error {
	s, err := c.statement(name)
	if err == nil {
		err = c.usable(s)
	}
	if err != nil {
		return err
	}
	fields, err := c.analyze(s)
	if err == nil && s.command != nil {
		fields, err = c.commandFields(s.command)
	}
	if err != nil {
		return err
	}
	s.told = signature(fields)
	c.send(&pgproto3.ParameterDescription{ParameterOIDs: s.types})
	c.sendFields(fields, nil)
	return nil
}

// analyze settles the types of a statement's parameters, and returns its query's fields.
func (c *conn) analyze(s *statement) (_ []field, err error) {
	var places, columns []duck.Column
	if s.sql != "" {
		params := make([]query.Param, len(s.declared))
		for i, oid := range s.declared {
			params[i] = query.Param{Type: duckType(oid), Null: true}
		}
		request, err := c.request(s, params)
		if err != nil {
			return nil, err
		}
		p := &portal{}
		defer p.release()
		defer c.interruptible(p)()
		description, err := c.server.Engine.Describe(p.ctx, request)
		if err != nil {
			return nil, err
		}
		places, columns = description.Params, description.Columns
	}
	s.types = slices.Clone(s.declared)
	for i, oid := range s.types {
		switch {
		case oid != 0:
		case i < len(places) && places[i].SQLType != "":
			s.types[i], _ = query.PostgresType(&places[i])
		default:
			s.types[i] = pgtype.TextOID
		}
	}
	return c.fieldsOf(columns, s.sql)
}

func (c *conn) request(s *statement, params []query.Param) (query.Request, error) {
	c.parkPortals()
	defer c.server.takeTurn(s.sql)()
	tokens, err := lex(s.sql)
	if err != nil {
		return query.Request{}, err
	}
	sql := c.translate(tokens)
	if len(params) > 0 && len(sql) <= query.MaxSQLBytes { // The client may have declared more than it uses, and the translation dropped some.
		if tokens, err = lex(sql); err != nil {
			return query.Request{}, err
		}
		params = params[:min(len(params), countParams(tokens))]
	}
	return query.Request{SQL: sql, Params: params, Variables: c.settings.variables, User: c.user}, nil
}

func (c *conn) bind(m *pgproto3.Bind) error {
	s, err := c.statement(m.PreparedStatement)
	if err == nil {
		err = c.usable(s)
	}
	if err != nil {
		return err
	}
	if len(m.Parameters) != len(s.declared) {
		return errorf(protocolViolation, "the statement takes %d parameters, but got %d", len(s.declared), len(m.Parameters))
	}
	if err := formats(m.ParameterFormatCodes).check(len(m.Parameters)); err != nil {
		return err
	}
	if s.types == nil {
		if !slices.Contains(s.declared, 0) {
			s.types = s.declared
		} else if _, err := c.analyze(s); err != nil {
			return err
		}
	}
	if m.DestinationPortal == "" {
		c.closePortal("")
	}
	p := &portal{statement: s, formats: m.ResultFormatCodes}
	if p.params, err = c.decodeParams(s, m); err != nil {
		return err
	}
	if err := c.addPortal(m.DestinationPortal, p); err != nil {
		return err
	}
	c.send(&pgproto3.BindComplete{})
	return nil
}

// decodeParams pays as it goes: a few bytes of a binary number can spell a thousand digits.
func (c *conn) decodeParams(s *statement, m *pgproto3.Bind) (params []query.Param, err error) {
	before := c.heldBytes
	defer func() { c.drop(c.heldBytes - before) }() // The portal takes over.
	params = make([]query.Param, len(m.Parameters))
	for i, value := range m.Parameters {
		if params[i], err = decodeParam(s.types[i], s.declared[i] != 0, formats(m.ParameterFormatCodes).binary(i), value, c.hold); err != nil {
			return nil, errorf(asSQLError(err).state, "parameter $%d: %v", i+1, err)
		}
	}
	return params, nil
}

// formats has a code for each value, one for all, or none for text.
type formats []int16

func (f formats) check(values int) error {
	if len(f) > 1 && len(f) != values || slices.ContainsFunc(f, func(code int16) bool { return code&^1 != 0 }) {
		return errorf(protocolViolation, "the %d format codes do not say text or binary for each of %d values", len(f), values)
	}
	return nil
}

func (f formats) binary(i int) bool {
	return len(f) > 0 && f[min(i, len(f)-1)] == pgtype.BinaryFormatCode
}
