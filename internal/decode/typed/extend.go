package typed

import "encoding/json"

// WithText returns a ColumnsHeader with one more column, of text. One that cannot be read stays as it is, for Parse to refuse.
func WithText(columns []byte, name string) []byte {
	var h header
	if json.Unmarshal(columns, &h) != nil {
		return columns
	}
	h.Columns = append(h.Columns, column{Name: name, Type: "string"})
	text, _ := json.Marshal(h) // It holds only text and numbers.
	return text
}
