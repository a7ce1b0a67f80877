package pgwire

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/access"
)

const (
	cancelRequest = 80877102
	sslRequest    = 80877103
	gssRequest    = 80877104
	// maxStartupBytes bounds each message of a client that has not logged in.
	maxStartupBytes = 10_000
	scram           = "SCRAM-SHA-256"
)

// startUp takes a new connection as far as its first ReadyForQuery.
func (c *conn) startUp() error {
	for asked := map[uint32]bool{}; ; {
		body, err := c.readBody(maxStartupBytes)
		if err != nil {
			return err
		}
		if len(body) < 4 {
			return errorf(protocolViolation, "the startup message is too short")
		}
		code := binary.BigEndian.Uint32(body)
		switch {
		case code == cancelRequest: // Older clients send it without TLS, whatever their connection uses.
			if len(body) > 8 {
				c.server.cancel(binary.BigEndian.Uint32(body[4:]), body[8:])
			}
			return io.EOF
		case code != sslRequest && code != gssRequest || asked[code]:
			return c.logIn(code, string(body[4:]))
		case c.in.Buffered() > 0: // It would pass for something that came encrypted.
			return errorf(protocolViolation, "the client sent data before the answer to its request for encryption")
		case code == sslRequest && c.server.TLS != nil:
			if _, err = c.socket.Write([]byte{'S'}); err == nil {
				secured := tls.Server(c.socket, c.server.TLS)
				c.socket = secured
				c.in.Reset(secured)
				err = secured.Handshake()
			}
		default:
			_, err = c.socket.Write([]byte{'N'})
		}
		if err != nil {
			return err
		}
		asked[code] = true
	}
}

func (c *conn) logIn(version uint32, body string) error {
	if version>>16 != 3 {
		return errorf(featureNotSupported, "the client speaks protocol %d.%d; tarn speaks 3.0", version>>16, version&0xffff)
	}
	if _, secured := c.socket.(*tls.Conn); c.server.TLS != nil && !secured {
		return errorf(invalidAuthorization, "this port takes only TLS; connect with sslmode=require or verify-full")
	}
	fields := strings.Split(body, "\x00")
	if len(fields)%2 != 0 || fields[len(fields)-2]+fields[len(fields)-1] != "" {
		return errorf(protocolViolation, "the startup message is not a list of names and values")
	}
	params, extensions := map[string]string{}, []string(nil)
	for pair := range slices.Chunk(fields[:len(fields)-2], 2) {
		if strings.HasPrefix(pair[0], "_pq_.") {
			extensions = append(extensions, pair[0])
		} else {
			params[pair[0]] = pair[1]
		}
	}
	if version != pgproto3.ProtocolVersion30 || len(extensions) > 0 {
		// Despite the field's name, libpq expects the whole version.
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	if err := c.authenticate(params["user"]); err != nil {
		return err
	}
	c.send(&pgproto3.AuthenticationOk{})
	if err := c.server.admit(c); err != nil {
		return err
	}
	if err := c.configure(params); err != nil {
		return err
	}
	c.send(&pgproto3.BackendKeyData{ProcessID: c.id, SecretKey: c.secret[:]})
	c.ready()
	return nil
}

func (c *conn) authenticate(name string) error {
	if name == "" {
		return errorf(invalidAuthorization, "the startup message names no user")
	}
	if c.server.Users.Open() {
		c.user = access.Anyone()
		return nil
	}
	exchange := c.server.Users.Challenge(name)
	c.send(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{scram}})
	for first := true; ; first = false {
		c.flush()
		kind, in, err := c.read(maxStartupBytes)
		if err != nil {
			return err
		}
		var initial pgproto3.SASLInitialResponse
		if kind != 'p' || first && (initial.Decode(in) != nil || initial.AuthMechanism != scram) {
			return errorf(protocolViolation, "the client did not answer with %s", scram)
		}
		if first {
			in = initial.Data
		}
		out, user, err := exchange.Step(in)
		switch {
		case err != nil:
			return errorf(invalidPassword, "password authentication failed for user %q", name)
		case user != nil:
			c.user = user
			c.send(&pgproto3.AuthenticationSASLFinal{Data: out})
			return nil
		}
		c.send(&pgproto3.AuthenticationSASLContinue{Data: out})
	}
}

// configure takes the settings in a startup message, which RESET then returns to.
func (c *conn) configure(params map[string]string) error {
	options, err := parseOptions(params["options"])
	if err != nil {
		return err
	}
	maps.Copy(options, params)
	c.settings = settings{values: map[string]string{"session_authorization": cString(params["user"])}}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if name == "user" || name == "database" || name == "options" {
			continue
		}
		err := c.settings.set(name, options[name])
		switch {
		case err != nil && strings.EqualFold(name, "TimeZone"): // pgJDBC sends its machine's, unasked.
			c.send((*pgproto3.NoticeResponse)(asSQLError(err).response("WARNING")))
		case err != nil:
			return err
		}
	}
	c.initial = c.settings
	return nil
}

var (
	optionWord  = regexp.MustCompile(`(?s)(\\.|[^\s\\])+`)
	backslashed = regexp.MustCompile(`(?s)\\(.)`)
)

// parseOptions reads `-c name=value --name=value`, where a backslash escapes a space.
func parseOptions(text string) (map[string]string, error) {
	options := map[string]string{}
	for words := optionWord.FindAllString(text, -1); len(words) > 0; words = words[1:] {
		word := words[0]
		if word == "-c" && len(words) > 1 {
			word, words = word+words[1], words[1:]
		}
		name, value, ok := strings.Cut(backslashed.ReplaceAllString(word, "$1"), "=")
		if !ok || !strings.HasPrefix(name, "-c") && !strings.HasPrefix(name, "--") {
			return nil, errorf(syntaxError, "options holds %q; write -c name=value", word)
		}
		options[strings.ReplaceAll(name[2:], "-", "_")] = value
	}
	return options, nil
}
