package format

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

const (
	formatAuto    = "auto"
	formatJSON    = "json"
	formatCSV     = "csv"
	formatAvro    = "avro"
	formatParquet = "parquet"
)

// Settings say how files are read. The zero value finds all of it out. Embed it with `yaml:",inline"`.
type Settings struct {
	// Format is auto, json, csv, avro or parquet.
	Format string `yaml:"format"`
	// Encoding is that of text without a byte order mark, such as windows-1250.
	Encoding string `yaml:"encoding"`
	CSV      CSV    `yaml:"csv"`
}

// CSV are the settings for delimited text.
type CSV struct {
	// Delimiter is one character, or tab.
	Delimiter string `yaml:"delimiter"`
	// Quote is one character, or none.
	Quote string `yaml:"quote"`
	// Escape takes the meaning from a quote, or from itself, between quotes.
	Escape string `yaml:"escape"`
	// Header says whether the first row names the columns.
	Header *bool `yaml:"header"`
	// SkipLines is how many lines are above the table.
	SkipLines int `yaml:"skip_lines"`
	// NullText lists the cells that are null. With it, an empty cell in a column of text is empty text.
	NullText []string `yaml:"null_text"`
	// Decimal is point or comma. With it, the other one may group thousands.
	Decimal string `yaml:"decimal"`
	// KeepSpaces keeps those around a cell that has no quotes.
	KeepSpaces bool `yaml:"keep_spaces"`
}

// Validate refuses settings that no file could be read with.
func (s Settings) Validate() error {
	if !slices.Contains([]string{"", formatAuto, formatJSON, formatCSV, formatAvro, formatParquet}, s.Format) {
		return fmt.Errorf("format is %q; use auto, json, csv, avro or parquet", s.Format)
	}
	if _, err := htmlindex.Get(s.Encoding); s.Encoding != "" && err != nil {
		return fmt.Errorf("encoding is %q; use a name such as utf-8, utf-16le, windows-1250, shift_jis or gbk", s.Encoding)
	}
	isMark := func(text string) bool {
		return text == "" || len(text) == 1 && text[0] < utf8.RuneSelf && !strings.ContainsAny(text, "\x00\r\n")
	}
	switch c := s.CSV; {
	case !isMark(c.delimiter()):
		return fmt.Errorf("csv.delimiter is %q; use one ASCII character, or tab", c.Delimiter)
	case !isMark(c.Quote) && c.Quote != "none":
		return fmt.Errorf("csv.quote is %q; use one ASCII character, or none", c.Quote)
	case !isMark(c.Escape):
		return fmt.Errorf("csv.escape is %q; use one ASCII character", c.Escape)
	case c.Delimiter != "" && int(c.delimiter()[0]) == c.quote():
		return fmt.Errorf("csv.delimiter is %q, and so is the quote; change one of them", c.Delimiter)
	case c.SkipLines < 0:
		return fmt.Errorf("csv.skip_lines is %d; use 0 or more", c.SkipLines)
	case c.Decimal != "" && c.Decimal != "point" && c.Decimal != "comma":
		return fmt.Errorf("csv.decimal is %q; use point or comma", c.Decimal)
	}
	return nil
}

func (c CSV) delimiter() string {
	if c.Delimiter == "tab" || c.Delimiter == `\t` {
		return "\t"
	}
	return c.Delimiter
}

// noByte equals no byte of a file.
const noByte = -1

func (c CSV) quote() int {
	switch c.Quote {
	case "":
		return '"'
	case "none":
		return noByte
	}
	return int(c.Quote[0])
}

func (c CSV) escape() int {
	if c.Escape == "" || int(c.Escape[0]) == c.quote() {
		return noByte
	}
	return int(c.Escape[0])
}
