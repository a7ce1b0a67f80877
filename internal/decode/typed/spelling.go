package typed

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/record"
)

// Spelling returns a column of decoded rows as the text that their file had.
func Spelling(msgs []record.Message, name string) arrow.Array {
	out := record.NewColumn(record.String)
	var s jsonscan.Scanner
	for i := range msgs {
		text, ok := member(&s, msgs[i].Header(SpellingHeader), name)
		if !ok {
			text, ok = member(&s, msgs[i].Value, name)
		}
		if ok {
			out.AppendBytes(text)
		} else {
			out.AppendNull()
		}
	}
	return out.Borrow()
}

// member returns the text of an object's member that is not null.
func member(s *jsonscan.Scanner, object []byte, name string) (text []byte, ok bool) {
	s.Reset(object)
	for more := s.Take('{'); more; more = s.Take(',') {
		key, err := s.Key()
		if err != nil {
			break
		}
		wanted, first := string(key) == name, s.Peek()
		if first == '"' {
			text, err = s.String()
		} else {
			text, err = s.Raw()
		}
		if wanted || err != nil {
			return text, err == nil && first != 'n'
		}
	}
	return nil, false
}
