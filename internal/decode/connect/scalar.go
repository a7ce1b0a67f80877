package connect

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
)

func (r *reader) scalar(n *schema.Node) error {
	switch n.Wire.Kind {
	case schema.Null:
		return r.Expected("null")
	case schema.Bool:
		v, err := r.Bool()
		n.Column.AppendBool(v)
		return err
	case schema.Int32, schema.Int64:
		v, err := r.integer()
		if err != nil {
			return err
		}
		return n.Scalar.AppendInt(n.Column, v, r.tally)
	case schema.Float32:
		v, err := r.float(32)
		n.Column.AppendFloat32(float32(v))
		return err
	case schema.Float64:
		v, err := r.float(64)
		n.Column.AppendFloat64(v)
		return err
	case schema.String:
		v, err := r.String()
		if err != nil {
			return err
		}
		return n.Scalar.AppendBytes(n.Column, v, r.tally)
	}
	if n.Scalar.IsDecimal() && r.digitsOnly && r.Peek() == '"' {
		text, _ := r.Raw()
		return fmt.Errorf("a decimal cannot hold %.40s", text)
	}
	if n.Scalar.IsDecimal() && r.Peek() != '"' {
		var number jsonscan.Number
		if err := r.number(&number); err != nil {
			return err
		}
		return n.Scalar.AppendNumber(n.Column, number.Text, r.tally)
	}
	v, err := r.bytes()
	if err != nil {
		return err
	}
	return n.Scalar.AppendBytes(n.Column, v, r.tally)
}

func (r *reader) number(n *jsonscan.Number) error {
	if b := r.Peek(); b != '-' && b-'0' > 9 {
		return r.Expected("a number")
	}
	return r.Number(n)
}

func (r *reader) integer() (int64, error) {
	var n jsonscan.Number
	if err := r.number(&n); err != nil {
		return 0, err
	}
	v, ok := n.Int64()
	if !ok {
		return 0, errors.New("the number is not an integer of at most 64 bits")
	}
	return v, nil
}

func (r *reader) float(bitSize int) (float64, error) {
	if r.Peek() == '"' {
		switch {
		case r.Match(`"NaN"`):
			return math.NaN(), nil
		case r.Match(`"Infinity"`):
			return math.Inf(1), nil
		case r.Match(`"-Infinity"`):
			return math.Inf(-1), nil
		}
	}
	var n jsonscan.Number
	if err := r.number(&n); err != nil {
		return 0, err
	}
	v, ok := n.Float(bitSize)
	if !ok {
		return 0, errors.New("the number is too large for its floating-point type")
	}
	return v, nil
}

// bytes reads base64. The result lasts until the next call.
func (r *reader) bytes() ([]byte, error) {
	text, err := r.String()
	if err != nil {
		return nil, err
	}
	if r.decoded, err = base64.StdEncoding.AppendDecode(r.decoded[:0], text); err != nil {
		return nil, errors.New("the bytes are not valid base64")
	}
	return r.decoded, nil
}

func (r *reader) timeParts(n *schema.Node) error {
	if !r.Take('{') {
		return r.Expected("an object")
	}
	var parts schema.TimeParts
	for more := r.Peek() != '}'; more; more = r.Take(',') {
		name, err := r.Key()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(n.Wire.Fields, func(f schema.Field) bool { return f.Name == string(name) })
		if i < 0 {
			return schema.In(string(name), errNoField)
		}
		f, number, text := n.Wire.Fields[i], int64(0), []byte(nil)
		switch {
		case r.Peek() == 'n':
			err = r.Null()
		case f.Type.Optional().Kind == schema.String:
			text, err = r.String()
		default:
			number, err = r.integer()
		}
		if err != nil {
			return schema.In(f.Name, err)
		}
		if err := parts.Set(f.Name, number, text); err != nil {
			return err
		}
	}
	if err := r.Close('}'); err != nil {
		return err
	}
	return n.Scalar.AppendParts(n.Column, &parts, r.tally)
}

func (r *reader) variableDecimal(c *record.Column) error {
	if !r.Take('{') {
		return r.Expected("an object")
	}
	var scale int64
	var unscaled []byte
	var hasScale, hasValue bool
	for more := true; more; more = r.Take(',') {
		name, err := r.Key()
		switch {
		case err != nil:
		case string(name) == "scale" && !hasScale:
			scale, err = r.integer()
			hasScale = true
		case string(name) == "value" && !hasValue:
			unscaled, err = r.bytes()
			hasValue = true
		default:
			err = errVariableDecimal
		}
		if err != nil {
			return err
		}
	}
	if !hasScale || !hasValue || !r.Take('}') {
		return errVariableDecimal
	}
	return schema.AppendVariableDecimal(c, unscaled, scale, r.tally)
}

var errVariableDecimal = errors.New("the decimal is not an object of one scale and one value")
